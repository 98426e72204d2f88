"""Keeping one replica up to date with the model folder and the supervisor."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from uuid import uuid4

import pyarrow as pa

from nextclick.errors import UserError
from nextclick.recommender.folder import load
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.versions import read_current, version_folder
from nextclick.serving.clicks import Clicks, answer_of
from nextclick.serving.metrics import Counts
from nextclick.serving.options import Service
from nextclick.serving.refusals import Refusal
from nextclick.serving.schema import Status
from nextclick.serving.shop import Shop
from nextclick.serving.supervisor import POLL_SECONDS, Report, supervisor_of
from nextclick.storage.files import Stamp, stamp_of

logger = logging.getLogger("ray.serve")


class Follower:
    shop: Shop

    def __init__(self, service: Service, name: str) -> None:
        self.service, self.clicks, self.counts = service, Clicks(), Counts()
        self._name, self._replica, self._actors = name, uuid4().hex, ""
        self._supervisor = supervisor_of(service, name)
        self._catalogue: tuple[Stamp, pa.Table | None] = None, None
        self._joined: Stamp = None  # the catalogue that `shop` has
        self._refused: object = None
        self._problem: str | None = None

    async def start(self) -> None:
        """Where the current version is damaged, a replica that restarts takes the one that was being served."""
        served = await self._sync(None)
        if self.service.options.catalogue and self._catalogue[1] is None:
            raise UserError(f"Cannot read the catalogue {self.service.options.catalogue}.")
        try:
            recommender = load(self.service.model)
        except UserError:
            recommender = load(self.service.model, served)
        await self._swap(recommender)
        await self._sync(recommender.version)
        self._tasks = [asyncio.create_task(self._repeat(work)) for work in (self._report, self._refresh)]

    async def overview(self) -> tuple[Status, Counts]:
        recommender = self.shop.recommender
        await self._sync(recommender.version)
        call: object = self._supervisor.overview.remote(recommender.version, recommender.card.model, self._problem)
        return await answer_of(call, "The supervisor")

    async def _repeat(self, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await work()
            except Exception:  # what is loaded keeps serving
                logger.exception("Cannot follow the model or the supervisor")

    async def _report(self) -> None:
        try:
            await self._sync(self.shop.recommender.version)
        except Refusal:
            self._supervisor = await asyncio.to_thread(supervisor_of, self.service, self._name)

    async def _sync(self, version: int | None) -> int | None:
        counts, self.counts = self.counts, Counts()
        report = Report(self._replica, counts, version, self._catalogue[0], self._actors)
        briefing = await answer_of(self._supervisor.sync.remote(report), "The supervisor")
        self._catalogue = briefing.catalogue or self._catalogue
        if briefing.actors:
            self._actors, self.clicks.shards, self.clicks.log = briefing.actors
        return briefing.served_version

    async def _refresh(self) -> None:
        folder, attempt = self.service.model, None
        if self._joined != self._catalogue[0]:
            await self._swap(self.shop.recommender)
        try:
            version = (await asyncio.to_thread(read_current, folder)).version
            if version != self.shop.recommender.version:
                attempt = version, sorted(filter(None, map(stamp_of, version_folder(folder, version).glob("*"))))
                if attempt == self._refused:
                    return
                await self._swap(await asyncio.to_thread(load, folder, version))
            self._problem = self._refused = None
        except Exception as error:
            self._problem, self._refused = f"The new version was refused: {error}", attempt

    async def _swap(self, recommender: Recommender) -> None:
        stamp, catalogue = self._catalogue
        shop = await asyncio.to_thread(lambda: Shop(recommender, catalogue, self.service.options.listed_only).warmed())
        self.shop, self._joined = shop, stamp
