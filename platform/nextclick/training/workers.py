"""The Ray Train wrapper round the training phases."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory

import ray
import torch
from ray.actor import ActorHandle
from ray.train import Result, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer, get_device

from nextclick.datasets.batches import Feed
from nextclick.datasets.feed import RayFeed
from nextclick.errors import UserError
from nextclick.runtime.capacity import Capacity, Share
from nextclick.runtime.mail import Mailbox
from nextclick.runtime.rendezvous import Rendezvous, has_gpu
from nextclick.runtime.visibility import notice_lost_nodes
from nextclick.storage.files import stamp_of
from nextclick.storage.paths import Location
from nextclick.training.devices import use_threads
from nextclick.training.phases import Job, Training
from nextclick.training.progress import Progress, Watcher, ignore
from nextclick.training.relay import relayed
from nextclick.training.team import Team

_ATTEMPTS = 3  # in a row that end without a new checkpoint


class _InterruptibleTrainer(TorchTrainer):
    """Ray Train's own handler turns Ctrl-C into a slow exit, sometimes with status 0, even in a notebook."""

    controller: ActorHandle | None = None

    def _register_sigint_handler(self, controller: ActorHandle) -> None:
        self.controller = controller

    def fit(self) -> Result:
        try:
            return super().fit()
        except (KeyboardInterrupt, SystemExit):
            if self.controller:
                ray.kill(self.controller)  # its workers go with it
            raise


def train_on_ray(job: Job, out: Location, workers: int, watcher: Watcher) -> None:
    """Run every phase of the job in one Ray Train run, and publish the model to `out`.

    Ray Train's own retries would wait for ever for a node that nothing replaces. These go on with those that are left.
    """
    failures = 0
    with relayed(watcher) as from_workers:
        while True:
            reached = job.checkpoint and stamp_of(job.checkpoint)
            capacity = Capacity.of_ray()
            if not (count := min(workers, capacity.room())):
                raise UserError("No node that can train is left. Add one, and repeat the command with --resume.")
            watcher(Progress(activity=f"wait for {count} worker{'s' * (count > 1)}"))
            try:
                return on_workers(partial(_train, job, out, from_workers), count, capacity.share(count))
            except TrainingFailedError:
                failures = 1 + failures * (reached == (job.checkpoint and stamp_of(job.checkpoint)))
                if failures == _ATTEMPTS:
                    raise
                watcher(Progress(activity="a worker failed", result="going on from the last checkpoint"))
                notice_lost_nodes()


def on_workers(work: Callable[[Team, Feed], None], workers: int, share: Share) -> None:
    """Runs `work` on each of a team of workers."""
    refusals = Mailbox()
    with TemporaryDirectory() as unused:  # checkpoints are the loop's own
        _InterruptibleTrainer(
            lambda: _join_team(work, share.cpus, refusals),
            torch_config=Rendezvous(),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=share.gpus > 0, resources_per_worker={"CPU": share.cpus}
            ),
            run_config=RunConfig(storage_path=unused),
        ).fit()
    if refused := refusals.take():
        raise UserError(refused[0])


def _join_team(work: Callable[[Team, Feed], None], threads: int, refusals: Mailbox) -> None:
    use_threads(threads)
    team = Team.joined(get_device() if has_gpu() else torch.device("cpu"))
    try:
        work(team, RayFeed(width=-(-threads // 4)))
    except UserError as error:  # every worker raises it, and trying again would not help
        refusals.post(str(error))


def _train(job: Job, out: Location, watcher: Watcher, team: Team, feed: Feed) -> None:
    nodes = len(set(team.gather(ray.get_runtime_context().get_node_id())))
    if team.leads:
        watcher(
            Progress(activity="workers", result=f"{team.size} on {nodes} node{'s' * (nodes > 1)}, {team.device.type}")
        )
    training = Training(job, team, feed, watcher if team.leads else ignore)
    card = training.complete()
    if team.leads:
        watcher(Progress(activity="publish"))
        training.publish(out, card)
