"""A replica's way to the live sessions and the event log."""

import asyncio
import sqlite3
import zlib
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from ray.actor import ActorHandle
from ray.exceptions import RayError

from nextclick.online.events import Event
from nextclick.serving.batching import Batcher
from nextclick.serving.refusals import unavailable
from nextclick.serving.sessions import Seen

_PATIENCE_SECONDS = 15


class Clicks:
    def __init__(self) -> None:
        self.shards: Sequence[ActorHandle] = []
        self.log: ActorHandle | None = None
        self.look_up = Batcher(self._look_up, 1024).submit
        self.store = Batcher(self._store, 64).submit

    async def _look_up(self, ids: list[str]) -> list[Seen]:
        return await self._on_shards("look_up", ids, ids)

    async def _store(self, requests: list[list[Event]]) -> list[int]:
        """How many events of each request are new. The log, where there is one, is written first and knows best."""
        accepted = None
        if self.log:
            accepted = await answer_of(self.log.append.remote(requests), "The event log")
        events = list(chain.from_iterable(requests))
        added = iter(await self._on_shards("add", [event.session_id for event in events], events))
        return accepted or [sum(islice(added, len(own))) for own in requests]

    async def _on_shards(self, method: str, ids: list[str], questions: Sequence[object]) -> list[Any]:
        shards = self.shards
        homes = [zlib.crc32(session.encode()) % len(shards) for session in ids]
        shares: dict[int, list[object]] = {}
        for home, question in zip(homes, questions, strict=True):
            shares.setdefault(home, []).append(question)
        pending = {home: getattr(shards[home], method).remote(share) for home, share in shares.items()}
        answers = {home: iter(await answer_of(call, "The session store")) for home, call in pending.items()}
        return [next(answers[home]) for home in homes]


async def answer_of(call: Any, part: str) -> Any:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await call
    except sqlite3.Error as error:
        raise unavailable(
            f"{part} cannot be written, so nothing was stored: {getattr(error, 'cause', error)}"
        ) from error
    except (RayError, TimeoutError) as error:
        raise unavailable(f"{part} is not answering. Try again, with the same event_id for each event") from error
