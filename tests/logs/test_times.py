import pytest

from logs.log_files import items_of, read, write
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions

NEW_YEAR = 1_704_067_200 * 10**9  # 2024
DAY = 86400 * 10**9


def timed(folder, *times):
    return write(folder, "session;item;time\n" + "".join(f"1;{row};{time}\n" for row, time in enumerate(times)))


@pytest.mark.parametrize(
    ("text", "options", "after_new_year"),
    [
        ("1704067200.123456789", {}, 123456789),
        ("1704067200,5", {}, 5 * 10**8),
        ("1704067200000.25", {}, 250_000),
        ("1704067200000000001", {}, 1),
        ("1.7040672e9", {}, 0),
        ("2024-01-01T01:00:00.000000001+01:00", {}, 1),
        ("2024/1/1 0:00:00.000000001", {}, 1),
        ("2024-01-01 00:00:00,5", {}, 5 * 10**8),
        ("Mon Jan 01 2024 02:00:00 GMT+0200 (Eastern European Time)", {}, 0),
        ("2 January 2024", {}, DAY),
        ("20240102", {}, DAY),
        ("02/01/2024", {"date_order": "dmy"}, DAY),
        ("02/01/2024", {"date_order": "mdy"}, 31 * DAY),
        ("24|01|02", {"time_format": "%y|%m|%d"}, DAY),
        ("45292.3333333333", {"time_format": "excel"}, DAY // 3),
        ("45293", {"time_format": "excel"}, DAY),
        ("5", {"time_format": "ms"}, 5 * 10**6 - NEW_YEAR),
    ],
)
def test_times_keep_their_precision(text, options, after_new_year, tmp_path):
    assert read(timed(tmp_path, text), **options)[0]["times"].to_pylist() == [[NEW_YEAR + after_new_year]]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("1704067200", "soon"),
        ("1704067200", "1704067200000"),
        ("1704067200.5", "9" * 30),
        ("2024-01-01", ""),
        ("2024-01-01", "now"),
        ("2024-01-01", "2024-02-30"),
        ("2024-01-01", "9999-12-31"),
        ("2024-01-01", "01/02/2024x"),
        ("2024-01-01", "2024-01-01 10:00 XYZT"),
        ("25/01/2024", "01/26/2024"),
    ],
)
def test_what_is_no_time_is_a_bad_row(good, bad, tmp_path):
    _, tally = read(timed(tmp_path, good, good, good, bad), date_order="dmy")
    assert (tally.clicks, tally.rejected) == (3, 1)
    assert "line 5" in tally.first_rejected[0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("01/02/2024", {}, "--date-order dmy"),
        ("45292.5", {}, "--time-format excel"),
        ("2024", {"time_format": "%Q"}, "--time-format %Q"),
    ],
)
def test_unclear_times_name_the_option(text, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(timed(tmp_path, text), **options)


def test_a_late_row_settles_the_date_order(tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.logs.formats.text.CHUNK_BYTES", 400)
    sessions, _ = read(timed(tmp_path, *["01/02/2024"] * 200, "01/13/2024"))
    assert sessions["times"][0].as_py()[0] == NEW_YEAR + DAY


def test_equal_times_keep_file_order(tmp_path):
    assert items_of(write(tmp_path, "session,item,time\n1,z,5\n1,a,5\n1,m,4\n1,b,5\n")) == [list("mzab")]


def test_a_longer_pause_than_the_gap_starts_a_session(tmp_path):
    path = write(tmp_path, "user,item,time\nann,c,3601\nbob,x,10\nann,a,0\nann,b,1800\n")
    sessions, _ = read(path)
    assert sessions["items"].to_pylist() == [["x"], ["a", "b"], ["c"]]
    assert sessions["session_id"].to_pylist() == ["bob#1", "ann#1", "ann#2"]
    assert items_of(path, session_gap="24h") == [["x"], ["a", "b", "c"]]


def test_anonymous_clicks_are_not_one_user(tmp_path):
    sessions, _ = read(write(tmp_path, "user,item,time\n,a,1\nNA,b,2\n,c,3\n"))
    assert sessions["items"].to_pylist() == [["a"], ["b"], ["c"]]
    assert sessions["user"].null_count == 3


def test_options_survive_json():
    options = LogOptions(session_gap="1.5h", events="view, cart", delimiter="tab", item_column=3)
    assert (options.session_gap.total_seconds(), options.events) == (5400, ("view", "cart"))
    assert LogOptions.model_validate(options.model_dump(mode="json")) == options
