"""A log as blocks of whole sessions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from nextclick.datasets.edits import lengths_of
from nextclick.datasets.executor import Blocks, Executor
from nextclick_models.sessions import Bools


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

    def without(self, is_dropped: Callable[[pa.Table], Bools]) -> "LogSessions":
        """Drops whole sessions. A block that loses none is not copied."""
        lost = list(self.summaries(lambda sessions: int(lengths_of(sessions)[is_dropped(sessions)].sum())))
        keep = self.executor.put(lambda sessions: sessions.filter(~is_dropped(sessions)))
        pairs = zip(self.blocks, lost, strict=True)
        blocks = [self.executor.submit(keep, block) if clicks else block for block, clicks in pairs]
        filled = [block for block, rows in zip(blocks, self.executor.summaries(blocks, len), strict=True) if rows]
        return replace(self, blocks=filled, clicks=self.clicks - sum(lost))

    def summaries[Summary](self, summarise: Callable[[pa.Table], Summary]) -> Iterator[Summary]:
        return self.executor.summaries(self.blocks, summarise)


def _count_clicks(sessions: pa.Table) -> int:
    return int(lengths_of(sessions).sum()) if len(sessions) else 0
