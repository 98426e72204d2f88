"""What became of a log's rows."""

import math
from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel

from nextclick.errors import UserError
from nextclick.logs.options import LogOptions

SHOWN = 5
MOST_EVENT_TYPES = 20


class Tally(BaseModel):
    clicks: int = 0
    rejected: int = 0
    other_events: int = 0
    first_rejected: list[str] = []
    event_types: Counter[str] = Counter()

    @classmethod
    def sum(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            total.clicks += tally.clicks
            total.rejected += tally.rejected
            total.other_events += tally.other_events
            total.first_rejected = (total.first_rejected + tally.first_rejected)[:SHOWN]
            total.event_types = Counter(dict((total.event_types + tally.event_types).most_common(MOST_EVENT_TYPES)))
        return total

    @property
    def rows(self) -> int:
        return self.clicks + self.rejected + self.other_events

    def rejections(self) -> str:
        return "\n  ".join([f"{self.rejected:,} of {self.rows:,} rows cannot be read:", *self.first_rejected])

    def check(self, log: str, options: LogOptions) -> None:
        """Rounding up lets a small file have one bad row, such as a line of totals."""
        if self.rejected > math.ceil(options.max_bad_share * self.rows):
            raise UserError(
                f"{self.rejections()}\nThat is more than --max-bad-share {options.max_bad_share:g}. "
                "Mend the rows or the options, or raise the share to go on without them."
            )
        if self.clicks:
            return
        if self.other_events:
            raise UserError(
                f"{log} has no event of --events {','.join(options.events)}. It has: {', '.join(self.event_types)}."
            )
        raise UserError(self.rejections() if self.rejected else f"{log} has no rows.")
