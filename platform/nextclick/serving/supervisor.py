"""What replicas share: the catalogue, the metrics, and the actors for sessions, events and learning."""

import asyncio
import time
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError

from nextclick.errors import UserError
from nextclick.online.events import EventLog, log_path
from nextclick.recommender.versions import Learning, read_current
from nextclick.runtime.private import usable_cpus
from nextclick.serving.catalogue import read_catalogue
from nextclick.serving.learning import LearningActor
from nextclick.serving.metrics import Counts
from nextclick.serving.options import Service
from nextclick.serving.schema import Status
from nextclick.serving.sessions import SessionStore
from nextclick.storage.files import Stamp, stamp_of

POLL_SECONDS = 0.5
_SILENT_SECONDS = 5  # after which a replica no longer counts
_ABANDONED_SECONDS = 120
_LEARNER_THREADS = 8


class Report(NamedTuple):
    replica: str
    counts: Counts  # since the last report
    version: int | None
    catalogue: Stamp
    actors: str  # which supervisor's it has


class Briefing(NamedTuple):
    """Each part is None where the replica has it already."""

    served_version: int | None  # by some replica, lately
    catalogue: tuple[Stamp, pa.Table] | None
    actors: tuple[str, list[ActorHandle], ActorHandle | None] | None


def supervisor_of(service: Service, name: str) -> ActorHandle:
    """It belongs to no replica, so that sessions outlast them. Once none has reported for a while, it ends itself."""
    options = {"name": name, "namespace": "nextclick", "lifetime": "detached", "get_if_exists": True}
    return _start(Supervisor, service, options, service)


def _start(kind: type, service: Service, options: dict, *arguments: object) -> Any:
    return ray.remote(kind).options(num_cpus=0, max_restarts=-1, **service.placement, **options).remote(*arguments)


class Supervisor:
    def __init__(self, service: Service) -> None:
        options = service.options
        self._service, self._counts, self._identity = service, Counts(), str(time.time_ns())
        self._heard: dict[str, float] = {"": time.monotonic() - _SILENT_SECONDS}
        self._served_version: int | None = None
        self._catalogue: tuple[Stamp, pa.Table] | None = None
        self._catalogue_problem: str | None = None
        limits = options.session_minutes * 60, options.session_megabytes * 1e6 / options.session_shards
        self._shards = [_start(SessionStore, service, {}, *limits) for _ in range(options.session_shards)]
        self._log = self._learner = None
        if options.online:
            threads = min(_LEARNER_THREADS, max(1, usable_cpus() // 2))
            self._log = _start(EventLog, service, {}, log_path(service.model, service.learning.event_log))
            self._learner = _start(LearningActor, service, {}, service.model, service.learning, threads)
        self._read_catalogue()
        self._watcher = asyncio.ensure_future(self._watch())

    async def sync(self, report: Report) -> Briefing:
        self._heard[report.replica] = time.monotonic()
        self._counts.add(report.counts)
        self._served_version = report.version or self._served_version
        catalogue = self._catalogue if self._catalogue and self._catalogue[0] != report.catalogue else None
        actors = (self._identity, self._shards, self._log) if report.actors != self._identity else None
        return Briefing(self._served_version, catalogue, actors)

    async def overview(self, version: int, model: str, problem: str | None) -> tuple[Status, Counts]:
        problems, learning, stored = [problem, self._catalogue_problem], Learning(), self._counts.totals["events"]
        if self._log and self._learner:
            with suppress(UserError):  # the replica has reported it
                learning = read_current(self._service.model).learning
            stored, identity = await self._log.extent.remote()
            learning = learning.within(identity)
            try:
                problems.append(await asyncio.wait_for(self._learner.problem.remote(), 2))
            except (RayError, TimeoutError):
                problems.append("The learner is restarting")
        status = Status(
            model_version=version,
            model=model,
            online=self._service.options.online,
            replicas=sum(time.monotonic() - heard < _SILENT_SECONDS for heard in self._heard.values()),
            live_sessions=sum([await shard.count.remote() for shard in self._shards]),
            events_stored=stored,
            events_learned=learning.position,
            live_accuracy=learning.accuracy,
            problems=list(filter(None, problems)),
            **learning.model_dump(include={"updates", "rejected_updates", "last_rejection"}),
        )
        return status, self._counts

    async def _watch(self) -> None:
        path = self._service.options.catalogue
        tried, last = self._catalogue and self._catalogue[0], None
        while self._heard:
            await asyncio.sleep(POLL_SECONDS)
            self._heard = {name: at for name, at in self._heard.items() if time.monotonic() - at < _ABANDONED_SECONDS}
            if path:
                stamp = await asyncio.to_thread(stamp_of, path)
                if stamp == last != tried:  # so it has stopped changing
                    tried = stamp
                    await asyncio.to_thread(self._read_catalogue)
                last = stamp
        ray.kill(ray.get_runtime_context().current_actor)

    def _read_catalogue(self) -> None:
        if path := self._service.options.catalogue:
            try:
                stamp, table = stamp_of(path), read_catalogue(path)
                if stamp == stamp_of(path):
                    self._catalogue, self._catalogue_problem = (stamp, table), None
            except UserError as error:
                self._catalogue_problem = f"The new catalogue was refused: {error}"
