"""Doing in one go the work that arrives together."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from nextclick.serving.refusals import overloaded

MAX_WAIT_SECONDS = 1.0
_IDLE_TURNS = 5  # of the event loop, about as many as Serve takes to bring a request from its socket


class Batcher[Input, Output]:
    """A batch is whatever came in while the last one was being done, so a lone request waits for no timer."""

    def __init__(self, work: Callable[[list[Input]], Awaitable[Sequence[Output]]], max_size: int) -> None:
        self._work, self._max_size = work, max_size
        self._waiting: deque[tuple[Input, asyncio.Future[Output], float]] = deque()
        self._worker: asyncio.Task[None] | None = None

    def submit(self, value: Input) -> asyncio.Future[Output]:
        now = time.monotonic()
        if self._waiting and now - self._waiting[0][2] > MAX_WAIT_SECONDS:
            raise overloaded()
        self._waiting.append((value, future := asyncio.get_running_loop().create_future(), now))
        self._worker = self._worker or asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await self._let_others_arrive()
            inputs, futures, _ = zip(
                *(self._waiting.popleft() for _ in range(min(self._max_size, len(self._waiting)))), strict=True
            )
            try:
                for future, output in zip(futures, await self._work(list(inputs)), strict=True):
                    if not future.done():
                        future.set_result(output)
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
        self._worker = None

    async def _let_others_arrive(self) -> None:
        """Takes one turn at least, since work that never waits would starve the sockets."""
        idle_turns = 0
        while idle_turns < _IDLE_TURNS:
            count = len(self._waiting)
            await asyncio.sleep(0)
            if len(self._waiting) >= self._max_size:
                return
            idle_turns = idle_turns + 1 if len(self._waiting) == count else 0
