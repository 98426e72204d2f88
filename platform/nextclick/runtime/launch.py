"""Running one function on each of some workers: one as a Ray task, and several through Ray Train.

Ray Train's processes import this, so it must not import PyTorch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from nextclick.runtime.capacity import Share
from nextclick.runtime.visibility import on_this_node

_WAIT_SECONDS = 60


class NoRoom(Exception):
    """The resources did not come free in time. Nothing has run."""


def launch[T](work: Callable[[], T], workers: int, share: Share) -> T:
    """Returns the first worker's result, or raises a RayError. Several workers are joined in a process group.

    They are stopped if the caller is interrupted.
    """
    with _reserved(workers, share) as group:
        if workers == 1:
            inside = PlacementGroupSchedulingStrategy(group)
            return _run_task(_call, work, num_cpus=share.cpus, num_gpus=share.gpus, scheduling_strategy=inside)
    # Ray Train reserves its own. It runs in a task since it takes over Ctrl-C, which it turns into a slow exit with
    # status 0, even in a notebook. Behind a reference, `work` is unpickled only by the workers.
    return _run_task(_fit, {"work": ray.put(work)}, workers, share, num_cpus=0, scheduling_strategy=on_this_node())


@contextmanager
def _reserved(workers: int, share: Share) -> Iterator[PlacementGroup]:
    group = placement_group([{"CPU": share.cpus, "GPU": share.gpus}] * workers)
    try:
        if not group.wait(_WAIT_SECONDS):
            raise NoRoom
        yield group
    finally:
        remove_placement_group(group)


def _run_task(function: Callable[..., Any], *arguments: object, **placement: Any) -> Any:
    """Its process ends with it, which frees the memory."""
    result = ray.remote(max_calls=1, max_retries=0, **placement)(function).remote(*arguments)
    try:
        return ray.get(result)
    except (KeyboardInterrupt, SystemExit):
        ray.cancel(result, force=True)
        raise


def _call[T](work: Callable[[], T]) -> T:
    return work()


def _fit(config: dict[str, ray.ObjectRef], workers: int, share: Share) -> Any:
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    from nextclick.runtime.rendezvous import Rendezvous

    with TemporaryDirectory() as unused:  # checkpoints are the training loop's own
        failures = FailureConfig(controller_failure_limit=0)  # type: ignore[call-arg]  # Ray's hints are of its old API
        trainer = DataParallelTrainer(
            lambda config: ray.get(config["work"])(),
            train_loop_config=config,
            backend_config=Rendezvous(),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=share.gpus > 0, resources_per_worker={"CPU": share.cpus}
            ),
            run_config=RunConfig(storage_path=unused, failure_config=failures),
        )
        return trainer.fit().return_value  # type: ignore[attr-defined]
