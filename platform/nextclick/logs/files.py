"""From what a user typed to the files that it means, each with its reader."""

import glob
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import webencodings
from python_calamine import CalamineError

from nextclick.errors import UserError
from nextclick.logs.formats.delimited import Delimited, open_delimited
from nextclick.logs.formats.excel import open_sheets
from nextclick.logs.formats.records import Json
from nextclick.logs.formats.rows import Reader
from nextclick.logs.formats.session_lines import SessionLines
from nextclick.logs.formats.tables import Parquet
from nextclick.logs.formats.text import UNDECODED, TextFile
from nextclick.logs.options import Format, LogOptions
from nextclick.storage.errors import raise_if_transient
from nextclick.storage.paths import Location, PathLike, Remote, locate

TEXT_READERS = (Delimited, SessionLines, Json)

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, CalamineError)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns a library's complaint about a file into the user's error."""
    try:
        yield
    except _DAMAGE as error:
        raise_if_transient(error, name)
        raise UserError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def find_files(patterns: Sequence[PathLike]) -> list[Location]:
    """Absolute paths, each once. A folder or glob gives its files in natural order: part-2 before part-10."""
    files: list[Location] = []
    for pattern in patterns:
        path = locate(pattern)
        with reading(pattern):
            matches = [path] if path.exists() else _matches(path)
            found = [file for match in matches for file in _files_under(match)]
        if not found:
            raise UserError(f"{pattern} has no files in it." if matches else f"{pattern} does not exist.")
        files += sorted(found, key=_natural_order)
    return list(dict.fromkeys(file.absolute() for file in files))


def open_file(path: Location, options: LogOptions) -> list[Reader]:
    text = text_file(path, options.encoding, "--encoding")
    with reading(path):
        match options.format or format_of(text, "--encoding"):
            case "parquet":
                return [Parquet(path, options)]
            case "excel":
                return open_sheets(path, options)
            case "json":
                return [Json.open(text, options)]
            case _:
                return [open_delimited(text, options)]


def text_file(path: Location, encoding: str | None, encoding_option: str) -> TextFile:
    if encoding and webencodings.lookup(encoding) is None:
        raise UserError(
            f"{encoding_option} {encoding} is not known. Use a name such as utf-8, cp1252, cp1251 or shift_jis."
        )
    return TextFile(path, encoding or "utf-8")


def _matches(pattern: Location) -> list[Location]:
    if isinstance(pattern, Path):
        return list(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    folder = re.split(r"[*?[]", pattern.key)[0].rpartition("/")[0]
    return list(Remote(folder).glob(pattern.key[len(folder) + 1 :])) if folder and glob.has_magic(pattern.key) else []


def _files_under(path: Location) -> list[Location]:
    if path.is_dir():  # Spark, Excel and desktops leave files of their own beside the data
        visible = (child for child in path.iterdir() if not child.name.startswith((".", "_", "~$")))
        return [file for child in visible for file in _files_under(child)]
    if not path.is_file():
        raise UserError(f"{path} is not a regular file. A log is read more than once, so save it first.")
    return [path]


def _natural_order(path: Location) -> list[str]:
    return [part.zfill(32) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def format_of(file: TextFile, encoding_option: str) -> Format:
    suffix = file.path.suffix.lower()
    if suffix in _SPREADSHEETS:
        return "excel"
    if suffix in (".parquet", ".pq"):
        return "parquet"
    if suffix == ".zip":
        with file.path.open("rb") as stored, zipfile.ZipFile(stored) as archive:
            if len(archive.namelist()) != 1:
                raise UserError(
                    f"{file.path} holds {len(archive.namelist())} files. Unpack it and name the one to read."
                )
    start = "\n".join(file.head(20)).lstrip()
    if start.startswith("PAR1"):
        return "parquet"
    if re.match(r'\{\s*"|\[\s*[\[{"\d]', start) or {"json", "jsonl", "ndjson"} & set(file.path.name.split(".")[1:]):
        return "json"
    if start.count("\0") + start.count(UNDECODED) > len(start) / 4:
        raise UserError(
            f"{file.path} is not UTF-8 text, Parquet or a spreadsheet. If it is text, add {encoding_option}, such as "
            f"{encoding_option} utf-16le. If it is compressed, end its name in .gz, .bz2, .xz or .zip."
        )
    return "delimited"
