"""The Ray Train wrapper round the training phases."""

from pathlib import Path

import ray
import torch
from ray.actor import ActorHandle
from ray.train import FailureConfig, Result, RunConfig, ScalingConfig, get_context
from ray.train.torch import TorchTrainer, get_device

from nextclick.datasets.feed import RayFeed
from nextclick.errors import UserError
from nextclick.runtime.capacity import cpus_each, gpu_count
from nextclick.runtime.rendezvous import torch_config
from nextclick.training.phases import Job, Training
from nextclick.training.progress import ProgressFile, ignore
from nextclick.training.team import Team

_RETRIES = 2  # after a worker dies; each goes on from the latest checkpoint


class _InterruptibleTrainer(TorchTrainer):
    """Ray Train's own handler turns Ctrl-C into a slow exit, sometimes with status 0, even in a notebook."""

    controller: ActorHandle | None = None

    def _register_sigint_handler(self, controller: ActorHandle) -> None:
        self.controller = controller

    def fit(self) -> Result:
        try:
            return super().fit()
        finally:
            if self.controller:
                ray.kill(self.controller)  # its workers go with it


def train_on_ray(job: Job, out: Path, scratch: Path, workers: int, progress: ProgressFile) -> None:
    """Run every phase of the job in one Ray Train run, and publish the model to `out`."""
    cpus, gpus = cpus_each(workers), gpu_count()
    if 0 < gpus < workers:
        raise UserError(f"--workers {workers} needs a GPU for each worker, and there are {gpus}.")
    refusal = scratch / "refusal.txt"
    refusal.unlink(missing_ok=True)
    trainer = _InterruptibleTrainer(
        _work,
        train_loop_config={"job": job, "out": out, "threads": cpus, "progress": progress, "refusal": refusal},
        torch_config=torch_config(),
        scaling_config=ScalingConfig(num_workers=workers, use_gpu=gpus > 0, resources_per_worker={"CPU": cpus}),
        run_config=RunConfig(storage_path=str(scratch), failure_config=FailureConfig(max_failures=_RETRIES)),
    )
    trainer.fit()
    if refusal.exists():
        raise UserError(refusal.read_text())


def _work(config: dict) -> None:
    torch.set_num_threads(config["threads"])
    torch.set_flush_denormal(True)  # a softmax's tail is full of them, and some CPUs take them very slowly
    context = get_context()
    team = Team(context.get_world_rank(), context.get_world_size(), get_device())
    feed = RayFeed(width=-(-config["threads"] // 4))
    training = Training(config["job"], team, feed, config["progress"].write if team.leads else ignore)
    try:
        card = training.complete()
    except UserError as error:  # every worker raises it, and trying again would not help
        config["refusal"].write_text(str(error))
        return
    if team.leads:
        training.publish(config["out"], card)
