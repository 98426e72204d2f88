import gzip
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logs.log_files import items_of, read, write
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import check_source


def numbered_rows(count):
    return "".join(f"{row // 2},{row},x\n" for row in range(count))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "1,2014-04-07T10:54:09.868Z,b,0\n1,2014-04-07T10:51:09.277Z,a,S\n",
            {"session_column": 1, "time_column": 2, "item_column": 3},
        ),
        ("timestamp,visitorid,event,itemid,transactionid\n1433221332118,2,view,b,\n1433221332117,2,view,a,\n", {}),
        (
            'user_1\t2009-05-04T23:08:57Z\tb\t"Weird Al\t\tTime\nuser_1\t2009-05-04T23:00:00Z\ta\tB\t\t12" mix"\n',
            {"user_column": 1, "time_column": 2, "item_column": 3},
        ),
        ("col1,col2\n1,a\n1,b\n", {"session_column": 1, "item_column": 2}),
        ("besuch,ware\nx,a\nx,b\n", {"session_column": "Besuch", "item_column": "Ware"}),
        ("besuch,ware\nx,a\nx,b\n", {"session_column": 1, "item_column": 2, "header": True}),
        ("session,item\nsession,a\nsession,b\n", {}),
        ("1   a\n1   b\n", {"session_column": 1, "item_column": 2}),
        ("a b\n", {"format": "sessions"}),
        ('["a", "b"]\n', {}),
        ('{"items": ["a", "b"], "title": "cut \\ud83d"}\n', {}),
        ('{"items": ["b", "a"], "timestamps": [2, 1]}\n', {}),
    ],
    ids=str,
)
def test_layouts(text, options, tmp_path):
    assert items_of(write(tmp_path, text, "log.dat"), **options) == [["a", "b"]]


@pytest.mark.parametrize("delimiter", " ,\t")
def test_lines_of_different_lengths_are_sessions(delimiter, tmp_path):
    sessions = [["1", "2", "3"], ["007"], ["2", "2"], ["5", "1", "3", "9"]]
    assert items_of(write(tmp_path, "\n".join(map(delimiter.join, sessions)))) == sessions


def test_session_lines_of_two_files_stay_apart(tmp_path):
    files = [write(tmp_path, "a b\n", "1.txt"), write(tmp_path, "c d\n", "2.txt")]
    assert items_of(files, format="sessions") == [["a", "b"], ["c", "d"]]


def test_a_text_id_after_many_numbers_is_kept(tmp_path):
    path = write(tmp_path, "session,item,note\n" + numbered_rows(100_000) + "z,sku-1,x\nz,007,x\n")
    assert items_of(path)[-1] == ["sku-1", "007"]


def test_integers_turned_into_floats_are_integers_again(tmp_path):
    frame = pd.DataFrame({"session": [1, 1], "item": [12.0, 214716935123.0], "user": [np.nan, 5.0]})
    frame.to_csv(tmp_path / "log.csv")
    for source in frame, tmp_path / "log.csv":
        (session,) = read(source)[0].to_pylist()
        assert (session["items"], session["user"]) == (["12", "214716935123"], "5")


def test_ids_with_decimals_keep_them(tmp_path):
    assert items_of(write(tmp_path, "session,item\n1,2.0\n1,2.5\n1,2\n")) == [["2.0", "2.5", "2"]]


def test_a_float_that_has_lost_digits_is_a_bad_row():
    _, tally = read(pd.DataFrame({"session": [1, 1], "item": [1.0, 1e17]}))
    assert "too large" in tally.first_rejected[0]


def test_mixed_and_long_ids_in_a_data_frame():
    assert items_of(pd.DataFrame({"session": 1, "item": [7, "007", 10**22, 3.0]})) == [["7", "007", str(10**22), "3"]]


def test_json_numbers_keep_their_spelling(tmp_path):
    path = write(tmp_path, '{"session": 1, "items": [1e5, 12345678901234567890123, "007"]}', "log.jsonl")
    assert items_of(path) == [["1e5", "12345678901234567890123", "007"]]


def test_missing_spellings_can_be_ids(tmp_path):
    path = write(tmp_path, "session,item\n1,NA\n1,b\n")
    assert items_of(path) == [["b"]]
    assert items_of(path, missing_ids="") == [["NA", "b"]]


def test_windows_text_needs_its_encoding_only_for_ids(tmp_path):
    assert items_of(write(tmp_path, "session,item,title\n1,a,Café\n", encoding="cp1252")) == [["a"]]
    path = write(tmp_path, "session,item\n1,a\n1,café\n", encoding="cp1252")
    assert items_of(path, encoding="cp1252") == [["a", "café"]]
    with pytest.raises(UserError, match=r"line 3.*--encoding cp1252"):
        read(path)
    assert read(path, encoding="utf-8")[1].rejected == 1


def test_event_types_select_clicks(tmp_path):
    path = write(tmp_path, "session,item,event\n1,a,view\n1,,search\n1,b,Cart\n1,c,order\n")
    sessions, tally = read(path, events="view,cart")
    assert (sessions["items"].to_pylist(), tally.other_events, tally.rejected) == ([["a", "b"]], 2, 0)
    with pytest.raises(UserError, match="It has: view, search"):
        read(path, events="click")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("garbage", "no item"),
        ("1,2,3,4,5", "5 cells where 3 are expected"),
        (",5,x", "no session"),
        ("session,item,note", "item 'item' repeats the header"),
    ],
)
def test_a_bad_row_is_counted_and_shown(row, reason, tmp_path):
    path = write(tmp_path, f"Title\nsession,item,note\n\n{row}\n{numbered_rows(20)}")
    _, tally = read(path)
    assert (tally.clicks, tally.rejected, tally.first_rejected) == (20, 1, [f"{path}, line 4: {reason}"])
    with pytest.raises(UserError, match="--max-bad-share 0"):
        read(path, max_bad_share=0)


def test_many_bad_rows_stop_the_run(tmp_path):
    path = write(tmp_path, "session,item,note\n" + numbered_rows(100) + "1,,x\n" * 10)
    with pytest.raises(UserError, match=r"(?s)10 of 110 rows.*line 102: no item"):
        read(path)
    assert read(path, max_bad_share=0.1)[1].clicks == 100


def test_a_bad_json_line_is_counted(tmp_path):
    _, tally = read(write(tmp_path, '{"session":1,"item":2}\n{"session":1,"it\n', "log.jsonl"))
    assert (tally.clicks, tally.rejected) == (1, 1)
    assert "line 2: not valid JSON" in tally.first_rejected[0]


def test_stray_quotes_swallow_no_rows(tmp_path):
    assert items_of(write(tmp_path, 'session,artist,track,item\n1,"Al,5",a\n')) == [["a"]]
    assert items_of(write(tmp_path, 'session,item,note\n1,a,"big\n1,b,x\n1,c,5"\n1,d,x\n')) == [list("abcd")]


@pytest.mark.parametrize("chunk_bytes", [101, 1 << 20])
def test_a_quoted_cell_may_span_lines(chunk_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.logs.formats.text.CHUNK_BYTES", chunk_bytes)
    path = write(tmp_path, "session,note,item\n" + '1,"one,\ntwo\nthree",a\n' * 30 + "1,x,\n")
    sessions, tally = read(path)
    assert (sessions["items"].to_pylist(), tally.first_rejected) == ([["a"] * 30], [f"{path}, line 92: no item"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "has no rows"),
        ("session,item\n", {}, "has no rows"),
        ("foo,bar\n1,2\n", {}, r"(?s)--item-column.*1\. foo: 1.*2\. bar: 2"),
        ("1,2\n3,4\n", {}, r"(?s)--item-column.*1\. 1, 3"),
        ("item,bar\n1,2\n", {}, "--session-column or --user-column"),
        ("session,sku,product_id\n1,2,3\n", {}, "could be sku or product_id"),
        ("session,item,item\n1,2,3\n", {}, "could be item or item"),
        ("session,item\n1,2\n", {"user_column": "who"}, "--user-column who matches no column"),
        ("session,item\n1,2\n", {"user_column": 3}, "--user-column 3 matches no column"),
        ("session,item\n1,2\n", {"session_column": 2, "item_column": 2}, "another option"),
        ("session,item,wann\n1,2,2024-01-02\n", {}, "--time-column wann"),
        ("session,item\n1,2\n", {"events": "view"}, "--event-column"),
        ("session,item,time\n1,2,3\n", {"session_gap": "1h"}, "--session-column none"),
        ("session,item\n1,2\n", {"encoding": "klingon"}, "--encoding klingon"),
        ("session,item\n1,2\n", {"format": "parquet"}, "Cannot read"),
        ("session,item\n1,2\n", {"format": "excel"}, "Cannot read"),
        ("s\0e\0s\0s\0i\0o\0n\0", {}, "--encoding utf-16le"),
    ],
)
def test_unclear_files_name_the_cause(text, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        check_source(write(tmp_path, text), LogOptions(**options))


def test_sources_that_are_no_logs(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(b"session,item\n1,2\n")[:-12])
    timed, untimed = write(tmp_path, "session,item,time\n1,2,3\n", "a.csv"), write(tmp_path, "session,item\n1,2\n")
    for source, message in [
        (tmp_path / "absent.csv", "does not exist"),
        (tmp_path / "empty", "no files"),
        (tmp_path / "cut.csv.gz", "Cannot read"),
        ([timed, untimed], "has a time column"),
        ([["a", "b"]], "A log is a path"),
        (pd.DataFrame({"session": [], "item": []}), "has no rows"),
    ]:
        with pytest.raises(UserError, match=message):
            check_source(source, LogOptions())


def test_pickled_objects_in_a_parquet_file_are_not_loaded(tmp_path):
    from ray.data.extensions import ArrowPythonObjectArray

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    table = pa.table({"items": [["a", "b"]], "extra": ArrowPythonObjectArray.from_objects([MakesFolder()])})
    pq.write_table(table, tmp_path / "log.parquet")
    assert items_of(tmp_path / "log.parquet") == [["a", "b"]]
    with pytest.raises(UserError):
        read(tmp_path / "log.parquet", session_column="extra")
    assert not (tmp_path / "unpickled").exists()
