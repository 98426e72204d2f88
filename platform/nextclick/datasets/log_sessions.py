"""A log as blocks of whole sessions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from nextclick.datasets.edits import lengths_of
from nextclick.datasets.executor import Blocks, Executor, Summary


@dataclass(frozen=True)
class LogSessions:
    name: str
    executor: Executor
    blocks: Blocks  # none is empty
    clicks: int

    def edited(self, edit: Callable[[pa.Table], pa.Table]) -> "LogSessions":
        blocks = self.executor.transform(self.blocks, edit)
        clicks = list(self.executor.summaries(blocks, _count_clicks))
        filled = [block for block, count in zip(blocks, clicks, strict=True) if count]
        return replace(self, blocks=filled, clicks=sum(clicks))

    def summaries(self, summarise: Callable[[pa.Table], Summary]) -> Iterator[Summary]:
        return self.executor.summaries(self.blocks, summarise)


def _count_clicks(sessions: pa.Table) -> int:
    return int(lengths_of(sessions).sum()) if len(sessions) else 0
