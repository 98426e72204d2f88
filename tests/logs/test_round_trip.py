"""A random log, written in any supported form, reads back as the same sessions."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from datetime import UTC, datetime, timedelta, timezone
from itertools import groupby

import pandas as pd
import pytest

from logs.log_files import read, write

NAMES = ["session_id", "user_id", "item_id", "timestamp"]
IDS = ["007", "7", "1e5", "12345678901234567890123", "商品", "café", "a b", "x,y;z", 'say "hi"', "-3", "2.5", "O'Neil"]
START = 1_710_460_800  # 15 March 2024


def random_log(seed):
    """Interleaved sessions out of time order, with equal times and anonymous visitors."""
    draw = random.Random(seed)
    rows = []
    for session in range(30):
        user, start = draw.choice(["", "ann", "007", "7"]), START + draw.randrange(10**6)
        rows += [[f"s{session}", user, draw.choice(IDS), start + draw.randrange(5)] for _ in range(draw.randint(1, 6))]
    draw.shuffle(rows)
    return rows


def expected(rows):
    ordered = sorted(rows, key=lambda row: (row[0], row[3]))
    sessions = [list(clicks) for _, clicks in groupby(ordered, lambda row: row[0])]
    return sorted(([r[3] * 10**9 for r in s], [r[2] for r in s], s[0][1]) for s in sessions)


def delimited(rows, names=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([names, *rows] if names else rows)
    return text.getvalue()


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def with_times(spell):
    return lambda rows, folder: write(folder, delimited([[*row[:3], spell(row[3])] for row in rows]))


def written(pattern):
    return with_times(lambda seconds: moment(seconds).strftime(pattern))


def as_text(change=str, encoding="utf-8", name="log.csv", **dialect):
    return lambda rows, folder: write(folder, change(delimited(rows, **dialect)), name, encoding)


def compressed(module, suffix):
    def save(rows, folder):
        (folder / f"log.csv{suffix}").write_bytes(module.compress(delimited(rows).encode()))
        return folder / f"log.csv{suffix}"

    return save


def zipped(rows, folder):
    with zipfile.ZipFile(folder / "log.zip", "w") as archive:
        archive.writestr("log.csv", delimited(rows))
    return folder / "log.zip"


def frame(rows, folder=None):
    return pd.DataFrame(rows, columns=NAMES)


def typed_frame(rows, folder=None):
    typed = frame(rows).astype({"item_id": "category"})
    return typed.assign(timestamp=pd.to_datetime(typed.timestamp, unit="s", utc=True).dt.tz_convert("Asia/Tokyo"))


def parquet(make):
    def save(rows, folder):
        make(rows).to_parquet(folder / "log.parquet")
        return folder / "log.parquet"

    return save


def spreadsheet(rows, folder):
    cells = frame(rows).assign(timestamp=lambda table: pd.to_datetime(table.timestamp, unit="s"))
    with pd.ExcelWriter(folder / "log.xlsx") as book:
        pd.DataFrame([["Made by the shop"]]).to_excel(book, sheet_name="About", index=False, header=False)
        cells.to_excel(book, sheet_name="Clicks", index=False, startrow=2, startcol=1)
    return folder / "log.xlsx"


def nested(rows):
    return [
        {"session": session, "user": {"id": clicks[0][1]}, "events": [{"aid": r[2], "ts": r[3]} for r in clicks]}
        for session in dict.fromkeys(row[0] for row in rows)
        for clicks in [[row for row in rows if row[0] == session]]
    ]


def json_lines(records):
    return lambda rows, folder: write(folder, "\n".join(map(json.dumps, records(rows))), "log.jsonl")


def flat(rows):
    return [dict(zip(NAMES, row, strict=True)) | {"tags": ["new", "sale"]} for row in rows]


def several_files(rows, folder):
    for number in range(12):
        write(
            folder, delimited(rows[number * 10 : None if number == 11 else number * 10 + 10]), f"in/part-{number}.csv"
        )
    write(folder, "", "in/_SUCCESS")
    return folder / "in"


def date_and_offset(name, spell):
    def save(rows, folder):
        split = [[*row[:3], moment(row[3]).date(), spell(row[3])] for row in rows]
        return write(folder, delimited(split, ["sessionId", "userId", "itemId", "eventdate", name]))

    return save


FORMS = {
    "commas": as_text(),
    "semicolons": as_text(delimiter=";"),
    "tabs": as_text(delimiter="\t"),
    "bars": as_text(delimiter="|"),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "windows line ends": as_text(lineterminator="\r\n"),
    "old mac line ends": as_text(lineterminator="\r"),
    "byte-order mark": as_text(encoding="utf-8-sig"),
    "utf-16": as_text(encoding="utf-16", delimiter="\t"),
    "title": as_text(lambda text: "Clicks, by product\n\nExported today,,,\n" + text),
    "empty rows": as_text(lambda text: text.replace("\n", "\n\n,,,\n  \n")),
    "stray spaces": as_text(lambda text: text.replace("|", " | "), delimiter="|"),
    "trailing delimiter": as_text(lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1)),
    "no last line end": as_text(str.rstrip),
    "other names": as_text(names=["Session ID", "visitorId", "PRODUCT-ID", "Event Time (UTC)"]),
    "recbole": as_text(names=[f"{name}:token" for name in NAMES], delimiter="\t", name="log.inter"),
    "odd path": as_text(name="it's [1] *; --.csv"),
    "gzip": compressed(gzip, ".gz"),
    "bzip2": compressed(bz2, ".bz2"),
    "xz": compressed(lzma, ".xz"),
    "zip": zipped,
    "folder": several_files,
    "glob": lambda rows, folder: str(several_files(rows, folder) / "part-*.csv"),
    "milliseconds": with_times(lambda seconds: seconds * 10**3),
    "microseconds": with_times(lambda seconds: seconds * 10**6),
    "nanoseconds": with_times(lambda seconds: seconds * 10**9),
    "fractions": with_times(float),
    "iso with zones": with_times(lambda s: moment(s).astimezone(timezone(timedelta(hours=s % 3))).isoformat()),
    "iso with and without zones": with_times(lambda s: moment(s).isoformat()[: 19 if s % 2 else None]),
    "iso": written("%Y-%m-%d %H:%M:%S"),
    "iso with Z": written("%Y-%m-%dT%H:%M:%S.000Z"),
    "iso with UTC": written("%Y-%m-%d %H:%M:%S UTC"),
    "digits": written("%Y%m%d%H%M%S"),
    "day first": written("%d.%m.%Y %H:%M:%S"),
    "short year": written("%d/%m/%y %H:%M:%S"),
    "month first": written("%m/%d/%Y %I:%M:%S %p"),
    "month name": written("%b %d, %Y %H:%M:%S"),
    "web server": written("%d/%b/%Y:%H:%M:%S +0000"),
    "mail": written("%a, %d %b %Y %H:%M:%S GMT"),
    "date and milliseconds": date_and_offset("timeframe", lambda seconds: seconds % 86400 * 1000),
    "date and time of day": date_and_offset("time", lambda seconds: moment(seconds).time()),
    "data frame": frame,
    "typed data frame": typed_frame,
    "indexed data frame": lambda rows, _: frame(rows).set_index("session_id"),
    "parquet": parquet(frame),
    "typed parquet": parquet(typed_frame),
    "nested parquet": parquet(lambda rows: pd.DataFrame(nested(rows))),
    "spreadsheet": spreadsheet,
    "json lines": json_lines(flat),
    "nested json lines": json_lines(nested),
    "json array": lambda rows, folder: write(folder, json.dumps(flat(rows), indent=1), "log.json"),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sessions(form, seed, tmp_path):
    rows = random_log(seed)
    sessions, tally = read(FORMS[form](rows, tmp_path))
    assert sorted((s["times"], s["items"], s["user"] or "") for s in sessions.to_pylist()) == expected(rows)
    assert (tally.clicks, tally.rejected) == (len(rows), 0)


@pytest.mark.parametrize("form", ["commas", "windows line ends", "utf-16", "title", "nested json lines"])
def test_where_a_file_is_cut_into_chunks_changes_nothing(form, tmp_path, monkeypatch):
    path = FORMS[form](random_log(2), tmp_path)
    whole, _ = read(path)
    monkeypatch.setattr("nextclick.logs.formats.text.CHUNK_BYTES", 401)
    assert read(path)[0].to_pylist() == whole.to_pylist()
