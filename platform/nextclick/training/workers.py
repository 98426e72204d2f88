"""Running the training phases on Ray's workers."""

import math
from collections.abc import Callable
from functools import partial

import ray
from ray.exceptions import RayError

from nextclick.datasets.batches import Feed, feed_in_process
from nextclick.datasets.feed import RayFeed
from nextclick.datasets.folder import Dataset
from nextclick.errors import UserError
from nextclick.runtime.capacity import Capacity, Share
from nextclick.runtime.devices import own_device
from nextclick.runtime.launch import NoRoom, launch
from nextclick.runtime.scheduling import sharing_cores
from nextclick.runtime.visibility import notice_lost_nodes
from nextclick.storage.files import stamp_of
from nextclick.storage.paths import Location
from nextclick.training.devices import use_threads
from nextclick.training.options import RunOptions
from nextclick.training.phases import Job, Training
from nextclick.training.progress import Progress, Watcher, ignore
from nextclick.training.relay import relayed
from nextclick_models.registry import model_type
from nextclick_models.training.workers import WorkerGroup

_ATTEMPTS = 3  # in a row that end without a new checkpoint
_FEW_EXAMPLES = 200_000  # whose batches take less time to build than a Ray Data stage takes to start
_THREADS_PER_BUILDER = 4  # one task builds batches as fast as this many threads train on them


def train_on_ray(job: Job, out: Location, options: RunOptions, capacity: Capacity, watcher: Watcher) -> None:
    """Run every phase of the job, and publish the model to `out`.

    Ray's own retries would wait for ever for a node that nothing replaces. These go on with the nodes that are left.
    """
    failures = 0
    with relayed(watcher) as from_workers:
        work = partial(_train, job, out, options.force, from_workers)
        while True:
            if not (workers := min(options.workers, capacity.room())):
                raise UserError("No node that can train is left. Add one, and repeat the command with --resume.")
            watcher(Progress(activity=f"wait for {_counted(workers, 'worker')}"))
            checkpoint_before = job.checkpoint and stamp_of(job.checkpoint)
            try:
                return on_workers(work, job.dataset, workers, capacity.share(workers))
            except NoRoom:
                pass
            except RayError:
                if checkpoint_before != (job.checkpoint and stamp_of(job.checkpoint)):
                    failures = 0
                failures += 1
                if failures == _ATTEMPTS:
                    raise
                watcher(Progress(activity="a worker failed", result="going on from the last checkpoint"))
                notice_lost_nodes()
            capacity = Capacity.of_ray(with_gpus=model_type(job.model).uses_gpu)


def on_workers(work: Callable[[WorkerGroup, Feed], None], dataset: Dataset, workers: int, share: Share) -> None:
    is_small = dataset.examples("train") < _FEW_EXAMPLES
    feed = feed_in_process if is_small else RayFeed(width=math.ceil(share.cpus / _THREADS_PER_BUILDER))
    if refusal := launch(partial(_run_worker, work, feed, workers, share.cpus), workers, share):
        raise refusal


def _run_worker(work: Callable[[WorkerGroup, Feed], None], feed: Feed, workers: int, threads: int) -> UserError | None:
    """A UserError is returned, since trying again would not help."""
    use_threads(threads)
    device = own_device()
    try:
        with sharing_cores():
            work(WorkerGroup.joined(device) if workers > 1 else WorkerGroup(device=device), feed)
    except UserError as error:
        return error
    return None


def _train(job: Job, out: Location, force: bool, watcher: Watcher, group: WorkerGroup, feed: Feed) -> None:
    nodes = len(set(group.gather(ray.get_runtime_context().get_node_id())))
    if not group.leads:
        watcher = ignore
    watcher(Progress(activity="workers", result=f"{group.size} on {_counted(nodes, 'node')}, {group.device.type}"))
    training = Training(job, group, feed, watcher)
    card = training.complete()
    if group.leads:
        watcher(Progress(activity="publish"))
        training.publish(out, card, force)


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
