"""The text layer: delimiters, quotes, and the limits on lines and compression."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import openpyxl
import pytest

from nextclick.errors import UserError
from nextclick.logs.files import open_file
from nextclick.logs.formats import text
from nextclick.logs.options import LogOptions


def read(path, content=None, **options):
    """The reader, its rows, and the line of each."""
    if content is not None:
        path.write_text(content)
    (reader,) = open_file(path, LogOptions(**options))
    batches = list(reader.batches())
    rows = [list(row.values()) for batch in batches for row in batch.table.to_pylist()]
    return reader, rows, [line for batch in batches for line in batch.lines.tolist()]


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("1::010::5\n2::020::4\n", ["1", "010", "5"]),
        ('1::"A::B"::x|y\n2::C::x\n', ["1", "A::B", "x|y"]),
        ("who,what,labels\nv1,A,x|y|z|u|v\nv2,B,x|y|z|u|v\n", ["v1", "A", "x|y|z|u|v"]),
        ("1,a,Tent | Acme\n2,b,Mat | Acme\n", ["1", "a", "Tent | Acme"]),
        ("1,R &amp; D &amp; Co\n2,B &amp; B &#38; Co\n", ["1", "R &amp; D &amp; Co"]),
        ("1;2,5\n2;3,5\n", ["1", "2,5"]),
        ("1\ta,b,c\n2\td,e,f\n", ["1", "a,b,c"]),
        ("1,::1,a\n2,::1,b\n", ["1", "::1", "a"]),
        ("who,what\nu1,A B C\nu2,B C D\n", ["u1", "A B C"]),
        ('1\t{"a":"b","c":1}\t\n2\t{"a":"d"}\t\n', ["1", '{"a":"b","c":1}', ""]),
        ("Session item report\nwho;what\n1;a\n2;b\n", ["1", "a"]),
        ('session,item,note\n1, "a,b" ,5" nail\n', ["1", "a,b", '5" nail']),
        ('session,item,note\n1,a,"Big\nwarm, dry, light"\n', ["1", "a", "Big\nwarm, dry, light"]),
        ('session,item,note\n1,5" nail,"Big\nand warm"\n', ["1", '5" nail', "Big\nand warm"]),
    ],
)
def test_the_delimiter_is_not_one_that_cells_hold(content, first_row, tmp_path):
    assert read(tmp_path / "log", content)[1][0] == first_row


@pytest.mark.parametrize("seed", range(20))
def test_what_the_csv_module_writes_reads_back(seed, tmp_path, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(text, "CHUNK_BYTES", draw.choice([200, 1000, 1 << 20]))
    cells = ["", "plain", 'say "hi"', '"', "a, b; c|d", "one\ntwo", '<p class="x">\n\n' * draw.choice([1, 150]), "é商"]
    rows = [[str(number), *draw.choices(cells, k=3)] for number in range(40)]
    content, lines = io.StringIO(), []
    writer = csv.writer(content, delimiter=draw.choice(",;\t|"), quoting=draw.choice([0, 1]), lineterminator="\n")
    writer.writerow(["session", "item", "note", "more"])
    for row in rows:
        if draw.random() < 0.1:
            content.write("\n")
        lines.append(content.getvalue().count("\n") + 1)
        writer.writerow(row)
    assert read(tmp_path / "log", content.getvalue())[1:] == (rows, lines)


def test_a_quote_that_is_never_closed_swallows_no_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 50)
    _, rows, lines = read(tmp_path / "log", 'session,item\n1,"a\n' + "1,b\n" * 100)
    assert (rows[0], lines) == (["1", '"a'], list(range(2, 103)))


def test_a_cell_may_be_large(tmp_path):
    cell = "a, " * 100_000
    assert read(tmp_path / "log", f'session,item\n\n1,"{cell}"\n')[1] == [["1", cell]]


def test_a_user_before_each_session_is_no_item(tmp_path):
    content = "71 1 2 3\n72 2 4\n73 1 3 4 5 2\n74 5 1\n"
    reader, rows, _ = read(tmp_path / "log", content)
    assert [row[1:] for row in rows[2:4]] == [["71", "3"], ["72", "2"]]
    assert "its user" in reader.form
    assert len(read(tmp_path / "log", format="sessions")[1]) == 16


def zipped(content):
    stored = io.BytesIO()
    with zipfile.ZipFile(stored, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", content)
    return stored.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped, "xlsx": zipped}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_file_that_unpacks_too_far_is_refused(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_EXEMPT_BYTES", 500_000)
    (path := tmp_path / f"log.{suffix}").write_bytes(PACKERS[suffix](b"session,item\n" + b"\n" * 4_000_000))
    with pytest.raises(UserError, match="more than 200 times its size"):
        read(path)


def test_a_small_file_may_be_compressed_any_number_of_times(tmp_path):
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(b"session,item\n" + b"1,a\n" * 100_000))
    assert len(read(path)[1]) == 100_000


@pytest.mark.parametrize(
    ("start", "unit", "message"),
    [("", "a", "a line of more"), ("session,item\n1,", '"', "a line of more"), ("", "a,", "5,000 columns")],
)
def test_a_line_has_a_limit(start, unit, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "log", start + unit * (text.MAX_LINE_CHARACTERS + 1))


def test_a_sheet_with_a_far_cell_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["session", "item"])
    book.active["XFD100000"] = 1
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(UserError, match="100,000 rows by 16,384 columns"):
        read(tmp_path / "log.xlsx")
