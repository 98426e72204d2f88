"""The ways in which JSON is saved, and its limits."""

import json

import pandas as pd
import pytest

from logs.log_files import items_of, read, write
from nextclick.errors import UserError
from nextclick.logs.formats.records import MAX_DEPTH

RECORDS = [{"session": 1 + place // 2, "item": item, "note": '[{"\\'} for place, item in enumerate("abcd")]
SESSIONS = {"x": ["a", "b"], "y": ["c", "d"]}
TEXTS = {
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "array of lines": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]\n",
    "array of lists": json.dumps(list(SESSIONS.values())),
    "arrays, one a line": f"{json.dumps(RECORDS[:2])}\n{json.dumps(RECORDS[2:])}\n",
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped": json.dumps({"count": 4, "results": RECORDS}, indent=2),
    "lists by key": json.dumps(SESSIONS),
    "records by key": json.dumps({f"k{place}": record for place, record in enumerate(RECORDS)}),
    "columns": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    "pandas": pd.DataFrame(RECORDS).to_json(),
    "pandas, split": pd.DataFrame(RECORDS).to_json(orient="split"),
    "text inside": "\n\n".join(json.dumps({"payload": json.dumps(record)}) for record in RECORDS),
    "one or several": '{"session":1,"item":"a"}\n{"session":"1","item":"b"}\n{"session":2,"item":["c","d"]}\n',
}


@pytest.mark.parametrize("piece_bytes", [50, 1 << 20])
@pytest.mark.parametrize("form", TEXTS)
def test_every_way_of_saving(form, piece_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.logs.formats.records._BATCH_BYTES", piece_bytes)
    assert items_of(write(tmp_path, TEXTS[form], "log.json")) == [["a", "b"], ["c", "d"]]


def test_records_that_the_fast_parser_refuses(tmp_path):
    ids = [7, "007", 2**60 + 1, "half \ud83d"]
    for items in ids[:2], ids[::2], ids[1::2]:
        text = "".join(json.dumps({"session": 1, "item": "x", "other": item}) + "\n" for item in items)
        found = items_of(write(tmp_path, text, "log.jsonl"), item_column="other")
        assert found == [[str(item).replace("\ud83d", "?") for item in items]]


def test_a_first_line_that_breaks_off_is_a_bad_row(tmp_path):
    lines = "".join(json.dumps(record) + "\n" for record in RECORDS)
    for first in '{"session": 1,', 'on": 1}':
        _, counts = read(write(tmp_path, f"{first}\n{lines}", "log.jsonl"))
        assert (counts.clicks, counts.rejected) == (4, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXTS["array"][:-9], "not valid JSON"),
        (TEXTS["wrapped"][:-9], "not valid JSON"),
        ("[]", "has no rows"),
        ("[1, 2]\n" * 3 + "[" * 100_000, f"more than {MAX_DEPTH} deep"),
        ("[" * 100_000 + "]" * 100_000, f"more than {MAX_DEPTH} deep"),
        ('{"a":' * 100_000 + "1" + "}" * 100_000, f"more than {MAX_DEPTH} deep"),
        ('[{"note": "' + "x" * 17_000_000, "which is the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_damaged_and_outsized_files(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, text, "log.json"))


def test_deep_json_in_a_cell_is_a_bad_row():
    cells = ['{"sku": "a"}', '{"sku": "b"}', '{"sku": ' + "[" * 100_000]
    sessions, counts = read(pd.DataFrame({"session": 1, "properties": cells}))
    assert (sessions["items"].to_pylist(), counts.rejected) == ([["a", "b"]], 1)
