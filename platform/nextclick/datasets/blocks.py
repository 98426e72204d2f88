"""Whole-block operations on Ray."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray
import ray.data

from nextclick.datasets.executor import Blocks, Executor, Reference
from nextclick.errors import UserError

_BRIEF_SECONDS = 0.5


class RayExecutor(Executor):
    def put(self, value: object) -> Reference:
        return ray.put(value)

    def get(self, reference: Reference) -> Any:
        return ray.get(reference)

    def submit(self, function: Reference, *arguments: Reference, results: int = 1) -> Any:
        return _apply.options(num_returns=results).remote(function, *arguments)

    def generate[Work](
        self, generator: Callable[[Work], Iterator[object]], work: Sequence[Work]
    ) -> list[list[Reference]]:
        streams: list[Any] = [_generate.remote(generator, piece) for piece in work]
        _, running = ray.wait([stream.completed() for stream in streams], num_returns=len(work), timeout=_BRIEF_SECONDS)
        if running:  # Ray Data takes seconds to start, and reading one long file leaves the other cores idle
            self.transform([ray.put(pa.table({"row": [0]}))], lambda block: block)
        return [list(stream) for stream in streams]

    def transform(self, blocks: Blocks, function: Callable[[pa.Table], pa.Table]) -> Blocks:
        dataset = ray.data.from_arrow_refs(blocks)
        return dataset.map_batches(function, batch_size=None, batch_format="pyarrow").to_arrow_refs()


@contextmanager
def plain_user_errors() -> Iterator[None]:
    """Ray wraps a task's error in its own, and in its own traceback."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and (not isinstance(cause, UserError) or isinstance(cause, ray.exceptions.RayError)):
            cause = getattr(cause, "cause", None) or cause.__cause__
        if cause is None or cause is error:
            raise
        raise cause from None


@ray.remote
def _apply(function: Callable[..., object], *arguments: object) -> object:
    return function(*arguments)


@ray.remote
def _generate(generator: Callable[..., Iterator[object]], piece: object) -> Iterator[object]:
    yield from generator(piece)
