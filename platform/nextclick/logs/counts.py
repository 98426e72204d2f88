"""What became of a log's rows."""

import math
from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel

from nextclick.errors import UserError
from nextclick.logs.options import LogOptions

SHOWN = 5
MOST_EVENT_TYPES = 50


class ReadCounts(BaseModel):
    """An event of several items counts once for each of them."""

    clicks: int = 0  # views, carts and purchases
    removals: int = 0
    impressions: int = 0
    not_products: int = 0  # page views, checkout steps and the like
    other_events: int = 0  # left out by --events
    rejected: int = 0
    first_rejected: list[str] = []
    kinds: Counter[str] = Counter()  # of the clicks, removals and impressions
    event_types: Counter[str] = Counter()  # as the log spells them
    unknown_types: Counter[str] = Counter()  # those that have an item, and so count as views

    @classmethod
    def sum(cls, parts: Iterable["ReadCounts"]) -> "ReadCounts":
        total = dict(cls())
        for part in parts:
            total = {name: total[name] + value for name, value in part}
            del total["first_rejected"][SHOWN:]
            for name in "event_types", "unknown_types":
                total[name] = Counter(dict(total[name].most_common(MOST_EVENT_TYPES)))
        return cls(**total)

    @property
    def rows(self) -> int:
        return self.clicks + self.removals + self.impressions + self.not_products + self.other_events + self.rejected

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
        types = ", ".join(self.event_types)
        if self.other_events:
            raise UserError(f"{log} has no event of --events {','.join(options.events)}. It has: {types}.")
        if self.rows > self.rejected:
            raise UserError(
                f"{log} has no view, cart or purchase of an item. Its event types are: {types or 'none'}. "
                "Add --event-kinds NAME=view for a type that counts, or --item-column if the items are elsewhere."
            )
        raise UserError(self.rejections() if self.rejected else f"{log} has no rows.")
