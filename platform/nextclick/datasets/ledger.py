"""What became of a log's rows between the file and the dataset, and how to say it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from nextclick.logs.counts import SHOWN, ReadCounts


class Step(BaseModel, frozen=True):
    name: str
    dropped_rows: int
    remaining_rows: int


@dataclass
class Ledger:
    rows: int = 0  # that were read
    dropped: dict[str, int] = field(default_factory=dict)  # by each step
    remarks: list[str] = field(default_factory=list)
    crawlers: list[str] = field(default_factory=list)  # the busiest; remarks get stored and sent, so they name nobody

    def note(self, name: str, rows: int) -> None:
        self.dropped[name] = self.dropped.get(name, 0) + rows

    def note_any(self, dropped: Mapping[str, int]) -> None:
        """Only the steps that dropped something."""
        for name, rows in dropped.items():
            if rows:
                self.note(name, rows)

    def note_reading(self, counts: ReadCounts) -> None:
        self.rows += counts.rows
        self.note("bad rows", counts.rejected)
        self.note("other event types", counts.other_events)
        self.note_any(
            {
                "events that are not about a product": counts.not_products,
                "impressions": counts.impressions,
                "removals from the cart": counts.removals,
            }
        )
        if counts.unknown_types:
            types = ", ".join(f"{name} ({count:,})" for name, count in counts.unknown_types.most_common(SHOWN))
            more = ", ..." if len(counts.unknown_types) > SHOWN else ""
            self.remarks.append(f"Unknown event types count as views: {types}{more}. --event-kinds changes that.")

    def steps(self) -> list[Step]:
        steps = [Step(name="read", dropped_rows=0, remaining_rows=self.rows)]
        for name, dropped in self.dropped.items():
            steps.append(Step(name=name, dropped_rows=dropped, remaining_rows=steps[-1].remaining_rows - dropped))
        return steps


def account_of(steps: list[Step], sessions: int, remarks: Iterable[str]) -> list[str]:
    """A few lines on what was used, what was left out, and why."""
    lines = []
    if steps:
        used, read = steps[-1].remaining_rows, steps[0].remaining_rows
        lines.append(f"Used {used:,} of {read:,} rows, in {counted(sessions, 'session')}.")
    if dropped := [f"{step.name} ({step.dropped_rows:,})" for step in steps if step.dropped_rows]:
        lines.append(f"Left out: {', '.join(dropped)}.")
    return [*lines, *dict.fromkeys(remarks)]


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
