"""JSON files, cut into the text of each record."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.errors import UserError
from nextclick.logs.cells import as_mask
from nextclick.logs.formats.json_text import decode, encode
from nextclick.logs.formats.rows import BATCH_ROWS, Rows
from nextclick.logs.formats.text import CHUNK_BYTES, MAX_LINE_CHARACTERS, TextFile
from nextclick.logs.names import roles_among
from nextclick.logs.options import LogOptions
from nextclick_models.sessions import Ints

RECORD = "record"  # the name of the one column
MAX_DEPTH = 500
_BATCH_BYTES = 16 << 20
_FORMS = {"lines": "JSON Lines", "array": "a JSON array", "objects": "JSON"}


@dataclass(frozen=True)
class Json:
    file: TextFile
    options: LogOptions
    layout: Literal["lines", "array", "objects"]

    @classmethod
    def open(cls, file: TextFile, options: LogOptions) -> "Json":
        head = [line for line in file.head(20) if line.strip()]
        lines = [line.strip() for line in head]
        if sum(line[0] + line.rstrip()[-1] in ("{}", "[]") for line in head) > max(1, len(head) / 2):
            return cls(file, options, "lines")
        if re.match(r"\[[\[{\]]", "".join("".join(lines).split())) and not (lines[1:] and lines[0].endswith("]")):
            return cls(file, options, "array")
        is_unclosed = bool(lines) and lines[0].startswith("{") and lines[0].endswith(("{", "[", ","))
        is_one_object = len(lines) == 1 and lines[0].startswith("{")
        return cls(file, options, "objects" if is_unclosed or is_one_object else "lines")

    @property
    def name(self) -> str:
        return str(self.file.path)

    @property
    def form(self) -> str:
        return _FORMS[self.layout]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        size = _BATCH_BYTES if columns else CHUNK_BYTES  # a first look needs little
        line = 1
        for texts in {"lines": self._lines, "array": self._values, "objects": self._objects}[self.layout](size):
            rows = Rows(pa.table({RECORD: texts}), line + np.arange(len(texts)))
            filled = ~as_mask(pc.ascii_is_space(texts))
            yield rows if filled.all() else Rows(rows.table.filter(filled), rows.lines[filled])
            line += len(texts)

    def _lines(self, size: int) -> Iterator[pa.ChunkedArray]:
        held: list[pa.Array] = []  # small blocks stay in the processor's cache, and large batches cost less to parse
        for block in self.file.blocks():
            codes = np.frombuffer(block, np.uint8)
            offsets = np.r_[0, np.flatnonzero(codes == ord("\n")) + 1].astype(np.int32)
            openings = np.flatnonzero((codes == ord("[")) | (codes == ord("{")))
            for line in np.flatnonzero(np.diff(np.searchsorted(openings, offsets)) > MAX_DEPTH):
                self._structure(block[offsets[line] : offsets[line + 1]])
            held.append(pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block)))
            if sum(lines.nbytes for lines in held) >= size / 2:
                yield pa.chunked_array(held)
                held = []
        if held:
            yield pa.chunked_array(held)

    def _values(self, size: int) -> Iterator[pa.Array]:
        """The elements of an array, or objects that follow one another, however the lines are broken."""
        level = 1 if self.layout == "array" else 0
        rest, depth = b"", 0
        pieces = iter(self.file.pieces(size))
        for piece in pieces:
            # An unfinished object is scanned again, so a long one takes ever more pieces at once.
            more = islice(pieces, min(len(rest), MAX_LINE_CHARACTERS - len(rest)) // size)
            text = rest + "".join([piece, *more]).encode()
            places, steps = self._structure(text, depth)
            depths = depth + np.cumsum(steps)
            starts, ends = places[(steps > 0) & (depths == level + 1)], places[(steps < 0) & (depths == level)] + 1
            if len(ends):
                yield pa.array([text[start:end] for start, end in zip(starts, ends, strict=False)], pa.string())
            rest, depth = (text[ends[-1] :], level) if len(ends) else (text, depth)
            if len(rest) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{self.name} has a JSON object of more than {MAX_LINE_CHARACTERS:,} bytes, which is the limit. "
                    "Save it with one event or session a line, or as an array of them."
                )
        if rest.strip() != (b"]" if depth else b"") and "".join(rest.decode().split()) != "[]":
            raise UserError(f"{self.name} is not valid JSON: it breaks off at {rest[:60].decode(errors='ignore')!r}.")

    def _objects(self, size: int) -> Iterator[pa.Array]:
        """A file of a single object holds its records inside that object."""
        batches = self._values(size)
        first, second = next(batches, None), next(batches, None)
        if first is None or len(first) > 1 or second is not None:
            yield from chain((batch for batch in (first, second) if batch is not None), batches)
            return
        try:
            records = _records_in(decode(first[0].as_py()), self.options)
        except json.JSONDecodeError as error:
            raise UserError(f"{self.name} is not valid JSON: {error}.") from error
        for start in range(0, len(records), BATCH_ROWS):
            yield pa.array(map(encode, records[start : start + BATCH_ROWS]), pa.string())

    def _structure(self, text: bytes, depth: int = 0) -> tuple[Ints, Ints]:
        """Where the brackets outside strings are, with 1 for each that opens and -1 for each that closes."""
        codes = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
        in_string = np.logical_xor.accumulate(codes == ord('"'))
        opens, closes = (codes == ord("[")) | (codes == ord("{")), (codes == ord("]")) | (codes == ord("}"))
        places = np.flatnonzero((opens | closes) & ~in_string)
        steps = np.where(opens[places], 1, -1)
        if depth + np.cumsum(steps).max(initial=0) > MAX_DEPTH:
            raise UserError(f"{self.name} has JSON that is nested more than {MAX_DEPTH} deep, which is the limit.")
        return places, steps


def _records_in(document: dict, options: LogOptions) -> list:
    values = list(document.values())
    if {"columns", "data"} <= document.keys() and all(isinstance(row, list) for row in document["data"] or ()):
        return [dict(zip(map(str, document["columns"]), row, strict=False)) for row in document["data"]]  # from pandas
    roles = roles_among(document, options)
    if values and all(isinstance(value, dict) for value in values):
        if "item" not in roles:
            return [{"session": key} | value if "items" in value else value for key, value in document.items()]
        if all(value.keys() == values[0].keys() for value in values):  # from pandas: {column: {row: cell}}
            return [{name: cells[row] for name, cells in document.items()} for row in values[0]]
    lists = [value for value in values if isinstance(value, list) and value]
    if len(lists) == 1 and isinstance(lists[0][0], dict) and not roles & {"session", "user"}:  # {"events": [...]}
        return lists[0]
    if values and not roles and all(isinstance(value, list) for value in values):
        return [{"user": key, "items": items} for key, items in document.items()]
    return [document]
