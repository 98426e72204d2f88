"""Doing in one go the work that arrives together."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from nextclick.serving.refusals import unavailable

Question = TypeVar("Question")
Answer = TypeVar("Answer")

MAX_WAIT_SECONDS = 1.0


class Batcher(Generic[Question, Answer]):
    """A batch is whatever came in while the last one was being done, so a lone request waits for nothing."""

    def __init__(self, work: Callable[[list[Question]], Awaitable[Sequence[Answer]]], most: int) -> None:
        self._work, self._most = work, most
        self._waiting: deque[tuple[Question, asyncio.Future[Answer], float]] = deque()
        self._worker: asyncio.Task[None] | None = None

    def submit(self, question: Question) -> asyncio.Future[Answer]:
        now = time.monotonic()
        if self._waiting and now - self._waiting[0][2] > MAX_WAIT_SECONDS:
            raise unavailable("The server is overloaded")
        self._waiting.append((question, answer := asyncio.get_running_loop().create_future(), now))
        self._worker = self._worker or asyncio.create_task(self._drain())
        return answer

    async def _drain(self) -> None:
        while self._waiting:
            questions, futures, _ = zip(
                *(self._waiting.popleft() for _ in range(min(self._most, len(self._waiting)))), strict=True
            )
            try:
                for future, answer in zip(futures, await self._work(list(questions)), strict=True):
                    if not future.done():
                        future.set_result(answer)
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
            await asyncio.sleep(0)  # work that never waits would starve the sockets
        self._worker = None
