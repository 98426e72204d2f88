"""The Ray Train wrapper round the training phases."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory

import ray
from ray.actor import ActorHandle
from ray.train import ControllerError, Result, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from nextclick.datasets.batches import Feed, feed_in_process
from nextclick.datasets.feed import RayFeed
from nextclick.datasets.folder import Dataset
from nextclick.errors import UserError
from nextclick.runtime.capacity import Capacity, Share
from nextclick.runtime.mail import Mailbox
from nextclick.runtime.private import ray_is_on_loopback
from nextclick.runtime.rendezvous import Rendezvous, own_device
from nextclick.runtime.visibility import notice_lost_nodes
from nextclick.storage.files import stamp_of
from nextclick.storage.paths import Location
from nextclick.training.devices import use_threads
from nextclick.training.phases import Job, Training
from nextclick.training.progress import Progress, Watcher, ignore
from nextclick.training.relay import relayed
from nextclick.training.team import Team

_ATTEMPTS = 3  # in a row that end without a new checkpoint
_FEW_EXAMPLES = 200_000  # whose batches take less time to build than a Ray Data stage takes to start


class _Trainer(DataParallelTrainer):
    controller: ActorHandle | None = None

    def _create_default_callbacks(self) -> list:
        """Each starts a process. Without a dashboard to ask, the cleaner cleans nothing and delays the end by 12 s."""
        unwanted = (DatasetsCallback, *[PlacementGroupCleanerCallback] * ray_is_on_loopback())
        return [callback for callback in super()._create_default_callbacks() if not isinstance(callback, unwanted)]

    def _register_sigint_handler(self, controller: ActorHandle) -> None:
        """Ray Train's own turns Ctrl-C into a slow exit, sometimes with status 0, even in a notebook."""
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

    def size_up() -> tuple[int, Share]:
        capacity = Capacity.of_ray()
        if not (count := min(workers, capacity.room())):
            raise UserError("No node that can train is left. Add one, and repeat the command with --resume.")
        watcher(Progress(activity=f"wait for {count} worker{'s' * (count > 1)}"))
        return count, capacity.share(count)

    failures = 0
    with relayed(watcher) as from_workers:
        while True:
            reached = job.checkpoint and stamp_of(job.checkpoint)
            try:
                return on_workers(partial(_train, job, out, from_workers), job.dataset, size_up)
            except TrainingFailedError:
                failures = 1 + failures * (reached == (job.checkpoint and stamp_of(job.checkpoint)))
                if failures == _ATTEMPTS:
                    raise
                watcher(Progress(activity="a worker failed", result="going on from the last checkpoint"))
                notice_lost_nodes()


def on_workers(work: Callable[[Team, Feed], None], dataset: Dataset, size_up: Callable[[], tuple[int, Share]]) -> None:
    """Runs `work` on each of a team of workers. While they have to wait, their number and size are chosen anew."""
    refusals, is_small = Mailbox(), dataset.examples("train") < _FEW_EXAMPLES
    while True:
        workers, share = size_up()
        feed = feed_in_process if is_small else RayFeed(width=-(-share.cpus // 4))
        try:
            _fit(partial(_join_team, work, feed, share.cpus, refusals), workers, share)
            break
        except ControllerError as error:
            if not isinstance(error.controller_failure, WorkerGroupStartupTimeoutError):
                raise
    if refused := refusals.take():
        raise UserError(refused[0])


def _fit(work: Callable[[], None], workers: int, share: Share) -> None:
    scaling = ScalingConfig(num_workers=workers, use_gpu=share.gpus > 0, resources_per_worker={"CPU": share.cpus})
    with TemporaryDirectory() as unused:  # checkpoints are the loop's own
        run = RunConfig(storage_path=unused, failure_config=FailureConfig(controller_failure_limit=0))
        _Trainer(lambda: work(), backend_config=Rendezvous(), scaling_config=scaling, run_config=run).fit()


def _join_team(work: Callable[[Team, Feed], None], feed: Feed, threads: int, refusals: Mailbox) -> None:
    use_threads(threads)
    team = Team.joined(own_device())
    try:
        work(team, feed)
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
