"""Text files, in pieces of whole lines."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import fsspec.compression
import webencodings

from nextclick.storage.paths import Location

CHUNK_BYTES = 1 << 20
UNDECODED = "\ufffd"  # stands for bytes that the encoding does not have


@dataclass(frozen=True)
class TextFile:
    """A byte-order mark overrides `encoding`."""

    path: Location
    encoding: str

    def chunks(self) -> Iterator[tuple[int, str]]:
        """The number of each piece's first line, and its text. Every line ends in a line feed."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        line, rest = 1, ""
        decompress = fsspec.compression.compr[fsspec.utils.infer_compression(self.path.name)]
        with self.path.open("rb") as stored, decompress(stored, mode="rb") as file:
            decoded, _ = webencodings.iter_decode(iter(partial(file.read, CHUNK_BYTES), b""), self.encoding)
            for text in decoded:
                rest += newlines.decode(text)
                if len(rest) >= CHUNK_BYTES // 4 and (end := _end_of_whole_rows(rest)):
                    yield line, rest[:end]
                    line, rest = line + rest.count("\n", 0, end), rest[end:]
        if rest:
            yield line, rest.removesuffix("\n") + "\n"

    def head(self, lines: int) -> list[str]:
        _, text = next(self.chunks(), (1, ""))
        return text.split("\n", lines)[:-1]


def _end_of_whole_rows(text: str) -> int:
    """The end of the last line, or of an earlier one where the last is inside a quoted cell."""
    last = end = text.rfind("\n") + 1
    quotes = text.count('"', 0, end)
    for _ in range(100):
        if quotes % 2 == 0:
            return end
        start = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', start, end), start
    return last
