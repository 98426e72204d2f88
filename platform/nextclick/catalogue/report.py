"""What was made of a catalogue."""

from pydantic import BaseModel

SHOWN_ODD_ROWS = 5


class CatalogueReport(BaseModel, frozen=True):
    name: str
    columns: dict[str, str]  # for each role, the column that was used
    items: int
    unavailable: int
    known_items: int = 0  # of the log or the model
    matched: int = 0  # those of them that the catalogue lists
    odd_rows: int = 0
    first_odd_rows: list[str] = []
    notes: list[str] = []

    def problems(self) -> list[str]:
        """What its owner should mend, although it is in use."""
        notes = [f"{self.name}: {note}." for note in self.notes]
        if not self.odd_rows:
            return notes
        rows = "1 odd row" if self.odd_rows == 1 else f"{self.odd_rows:,} odd rows"
        return [f"{self.name} has {rows}, whose items count as unavailable: {'; '.join(self.first_odd_rows)}.", *notes]

    def lines(self) -> list[str]:
        """For a command to print."""
        summary = f"{self.name} lists {self.items:,} items, {self.unavailable:,} of them unavailable"
        if self.known_items:
            summary += f", and has {self.matched:,} of the {self.known_items:,} clicked items"
        columns = ", ".join(f"{role}={column}" for role, column in self.columns.items())
        if not self.columns.keys() & {"available", "quantity", "sold_out"}:
            columns += "; none tells its stock"
        return [f"{summary}.", f"Its columns: {columns}.", *self.problems()]
