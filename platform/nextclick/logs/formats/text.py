"""Text files, read a piece at a time, within limits that keep memory and time in proportion to a file's size."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import fsspec.compression
import webencodings

from nextclick.errors import UserError
from nextclick.storage.paths import Location

CHUNK_BYTES = 1 << 20
UNDECODED = "\ufffd"  # stands for bytes that the encoding does not have

MAX_LINE_CHARACTERS = 16_000_000
MAX_COMPRESSION = 200  # times; logs and feeds reach 5 to 50
_EXEMPT_BYTES = 32 << 20  # a stretch of up to this size may be compressed any number of times
_HEAD_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class TextFile:
    """A byte-order mark overrides `encoding`."""

    path: Location
    encoding: str

    def content(self, size: int | None = None) -> Iterator[bytes]:
        """The file's own bytes, decompressed."""
        decompress = fsspec.compression.compr[fsspec.utils.infer_compression(self.path.name)]
        with self.path.open("rb") as stored, decompress(stored, mode="rb") as file:
            yield from decompressed(file, stored, str(self.path), size or CHUNK_BYTES)

    def pieces(self, size: int | None = None) -> Iterator[str]:
        """The text, cut anywhere, with line feeds for line ends. A line may have any length."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for text in webencodings.iter_decode(self.content(size), self.encoding)[0]:
            yield newlines.decode(text)
        yield newlines.decode("", final=True)

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Whole lines, each with its line feed, and the number of the first."""
        line = 1
        for text in self._whole_lines(CHUNK_BYTES):
            yield line, text
            line += text.count("\n")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Whole lines, each with its line feed, as valid UTF-8."""
        return (text.encode() for text in self._whole_lines(size or CHUNK_BYTES))

    def head(self, lines: int) -> list[str]:
        """The first lines. Where they are very long there are fewer, down to just the start of the first."""
        text = ""
        for piece in self.pieces():
            text += piece
            if len(text) >= _HEAD_CHARACTERS or text.count("\n") >= lines:
                return text.split("\n", lines)[:-1] or [text]
        return text.removesuffix("\n").split("\n") if text else []

    def _whole_lines(self, size: int) -> Iterator[str]:
        rest = ""
        for piece in self.pieces(size):
            end = piece.rfind("\n") + 1
            if len(rest) + (piece.find("\n") if end else len(piece)) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{self.path} has a line of more than {MAX_LINE_CHARACTERS:,} characters, which is the limit. "
                    "Save it with one record a line, as CSV or JSON Lines."
                )
            if end:
                yield rest + piece[:end]
                rest = ""
            rest += piece[end:]
        if rest:
            yield rest + "\n"


def decompressed(file: IO[bytes], stored: IO[bytes], name: str, size: int) -> Iterator[bytes]:
    """Reads `file`, which decompresses `stored`.

    What is compressed beyond the limit is held back until it proves to be short, so no time is spent on parsing it.
    """
    held: list[bytes] = []
    position, excess = stored.tell(), 0
    while piece := file.read(size):
        held.append(piece)
        consumed, position = stored.tell() - position, stored.tell()
        excess = max(0, excess + len(piece) - MAX_COMPRESSION * consumed)
        if excess > _EXEMPT_BYTES:
            raise UserError(
                f"{name} unpacks to more than {MAX_COMPRESSION} times its size, which is the limit. "
                "If it is what you meant, save it uncompressed."
            )
        if not excess:
            yield from held
            held.clear()
    yield from held
