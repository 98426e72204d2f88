"""A dirty log must give the dataset of the clean one, and honest oddities must stay."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nextclick.datasets.folder import PERIODS
from nextclick.datasets.inspection import summarise
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import open_log
from support import prepare_in_process, stored

START, HOUR, DAY = 1_700_000_000, 3600, 86_400
ITEMS = 300
COLUMNS = ["session_id", "user_id", "item_id", "timestamp", "event_type"]


def clicks(session, user, items, times, kind="view"):
    columns = [session, user, [f"p{item}" for item in items], START + np.asarray(times, float), kind]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def shoppers(sessions=200, seed=0):
    """Over two weeks. Half are guests, and nobody clicks an item twice in a session."""
    random, parts = np.random.default_rng(seed), []
    for number, start in enumerate(np.sort(random.integers(14 * DAY, size=sessions))):
        items = random.choice(ITEMS, random.integers(1, 9), replace=False)
        times = start + (15 + random.exponential(60, len(items))).astype(int).cumsum()
        parts.append(clicks(f"s{number}", f"u{random.integers(60)}" if number % 2 else None, items, times))
    return pd.concat(parts, ignore_index=True)


CLEAN = shoppers()
RANDOM = np.random.default_rng(1)


def any_items(count):
    return RANDOM.integers(ITEMS, size=count)


def human_times(count, start=DAY):
    return start + (11 + RANDOM.exponential(50, count)).cumsum()


def visits(name, user, starts, items_of, pause):
    """`pause` gives the seconds before each of some clicks."""
    lists = [items_of(number) for number in range(len(starts))]
    return pd.concat(
        clicks(f"{name}{number}", user, items, start + np.cumsum(pause(len(items))))
        for number, (start, items) in enumerate(zip(starts, lists, strict=True))
    )


def in_time_order(*logs):
    return pd.concat(logs).sort_values("timestamp", kind="stable")


@pytest.fixture
def prepared(tmp_path):
    """Small shards, so that every step runs on several blocks."""
    folders = (tmp_path / f"dataset-{number}" for number in range(100))
    return lambda source, **options: prepare_in_process(source, next(folders), **{"shard_clicks": 400} | options)


def sessions_of(dataset):
    return [session for period in PERIODS for session in stored(dataset, period)]


def dropped(dataset):
    return {step.name: step.dropped_rows for step in dataset.manifest.steps if step.dropped_rows}


def assert_gives_the_clean_dataset(prepared, dirty):
    dataset = prepared(dirty)
    assert dataset.manifest.fingerprint == prepared(CLEAN, clean=False).manifest.fingerprint
    return dataset


def test_a_clean_log_is_left_alone(prepared):
    dataset = assert_gives_the_clean_dataset(prepared, CLEAN)
    assert dataset.notes() == [f"Used {len(CLEAN):,} of {len(CLEAN):,} rows, in 200 sessions."]


def test_identical_rows_and_reloads_count_once(prepared):
    reloads = CLEAN[::3].assign(timestamp=CLEAN.timestamp[::3] + 2)
    dataset = assert_gives_the_clean_dataset(prepared, in_time_order(CLEAN, CLEAN[::2], reloads))
    assert dropped(dataset) == {"repeated events": len(CLEAN[::2]), "reloads": len(reloads)}
    assert dataset.notes()[1] == f"Left out: repeated events ({len(CLEAN[::2])}), reloads ({len(reloads)})."


def test_a_cart_or_a_later_return_is_no_reload(prepared):
    log = clicks("s", None, [1, 1, 1, 1, 2, 1], [0, 2, 4, 60, 61, 62], ["view", "cart", *["view"] * 4])
    dataset = prepared(log, validation_share=0, test_share=0)
    found = dataset.sessions(dataset.manifest.periods["train"].shards[0]).clicks
    assert (found.column("time") - START).tolist() == [0, 2, 60, 61, 62]
    assert found.column("kind").tolist() == [0, 1, 0, 0, 0]


def test_an_event_id_counts_once_whatever_its_time_or_session(prepared):
    log = CLEAN.assign(event_id=[f"e{number}" for number in range(len(CLEAN))])
    late, elsewhere = log[::5].assign(timestamp=log.timestamp[::5] + 500), log[1::200].assign(session_id="other")
    assert_gives_the_clean_dataset(prepared, pd.concat([log, late, elsewhere]))


@pytest.mark.parametrize("ids", [CLEAN.session_id, CLEAN.groupby("session_id").cumcount() % 3])
def test_an_orders_id_or_a_counter_drops_nothing(ids, prepared):
    assert dropped(prepared(CLEAN.assign(number=ids), event_id_column="number")) == {}


def write_export(path, log):
    table = pa.Table.from_pandas(log.assign(timestamp=pd.to_datetime(log.timestamp, unit="s")), preserve_index=False)
    pq.write_table(table.replace_schema_metadata({"nextclick.export": "events"}), path)
    return path


def test_a_shops_log_and_an_export_may_overlap(prepared, tmp_path):
    CLEAN[:600].rename(columns={"item_id": "sku"}).to_csv(tmp_path / "shop.csv", index=False)
    known = CLEAN[300:][CLEAN.item_id[300:].isin(CLEAN.item_id[:600])]
    both = prepared([tmp_path / "shop.csv", write_export(tmp_path / "live.parquet", known)])
    assert sessions_of(both) == sessions_of(prepared(pd.concat([CLEAN[:600], known]).drop_duplicates(), clean=False))


def test_two_sources_may_name_one_users_session_differently(prepared, tmp_path):
    log = CLEAN.dropna()
    log.rename(columns={"item_id": "sku"}).to_csv(tmp_path / "shop.csv", index=False)
    live = log.assign(session_id="live-" + log.session_id, timestamp=log.timestamp + 0.25)
    both = prepared([tmp_path / "shop.csv", write_export(tmp_path / "live.parquet", live)])
    assert sessions_of(both) == sessions_of(prepared(log))


def test_an_id_that_only_an_export_has_needs_several_sessions(prepared, tmp_path):
    CLEAN.to_csv(tmp_path / "shop.csv", index=False)
    posted = [f"made-up-{number}" for number in range(100)] + ["new"] * 5
    live = visits("live", None, human_times(len(posted)), lambda number: [1, posted[number]], lambda count: [20, 20])
    dataset = prepared([tmp_path / "shop.csv", write_export(tmp_path / "live.parquet", live)])
    assert set(dataset.item_ids().to_pylist()) - set(CLEAN.item_id) <= {"pnew", "p1"}
    assert "pnew" in dataset.item_ids().to_pylist()


def test_a_crawlers_user_agent_is_enough(prepared):
    crawler = clicks(["x", "y"], None, [1, 2], [0, 500]).assign(user_agent="Mozilla/5.0 (compatible; Googlebot/2.1)")
    dirty = in_time_order(CLEAN.assign(user_agent="Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0"), crawler)
    assert dropped(assert_gives_the_clean_dataset(prepared, dirty)) == {"crawlers by their user agent": 2}


def quick(count):
    return RANDOM.uniform(0.3, 2.5, count)


def slow(count):
    return 11 + RANDOM.exponential(50, count)


HOURLY = DAY + HOUR * np.arange(72)
ROBOTS = {
    "fast": clicks("x", None, any_items(60), DAY + quick(60).cumsum()),
    "several pages a second": clicks("x", None, range(200), DAY + np.arange(200) // 5),
    "steady": clicks("x", None, any_items(60), DAY + RANDOM.uniform(28, 32, 60).cumsum()),
    "tireless": clicks("x", None, any_items(600), human_times(600)),
    "two items in turn": clicks("x", None, [1, 2] * 500, human_times(1000), "purchase"),
    "a loop among other clicks": clicks("x", None, [*[1, 2] * 100, *any_items(200)], human_times(400), "cart"),
    "a loop of many sessions": visits("m", "x", DAY + 200 * np.arange(500), lambda _: [1, 2], lambda _: [20, 20]),
    "50,000 at one time": clicks("x", None, RANDOM.integers(5000, size=50_000), [DAY] * 50_000),
    "made-up ids": clicks(np.arange(10_000) // 2, "x", np.arange(10_000) % 2 * np.arange(10_000), [DAY] * 10_000),
    "a session a page": clicks(np.arange(100), "x", any_items(100), DAY + quick(100).cumsum()),
    "hourly monitor": visits("m", "x", HOURLY, lambda _: RANDOM.permutation(6), slow),
    "monitor of one item": visits("m", "x", HOURLY, lambda _: [7], slow),
    "monitor at any time": visits("m", "x", RANDOM.uniform(0, 14 * DAY, 20), lambda _: range(8), quick),
    "monitor without cookies": visits("m", None, HOURLY, lambda _: range(25), quick),
}


@pytest.mark.parametrize("name", ROBOTS)
def test_a_robot_leaves_no_trace(name, prepared):
    robot = ROBOTS[name].astype({"session_id": str})
    dataset = assert_gives_the_clean_dataset(prepared, in_time_order(CLEAN, robot))
    assert "crawlers by their behaviour" in dropped(dataset)
    assert dataset.notes()[2].startswith("Crawlers: 1 visitor")


def some_items(_):
    return RANDOM.choice(ITEMS, RANDOM.integers(2, 9), replace=False)


PEOPLE = {
    "large basket": clicks("x", "x", RANDOM.permutation(900), [DAY] * 900),
    "scanned basket": clicks("x", "x", RANDOM.permutation(200), DAY + np.arange(200), "purchase"),
    "long evening": clicks("x", "x", any_items(200), human_times(200)),
    "buyer's working day": clicks("x", "x", any_items(800), human_times(800), ["view"] * 780 + ["cart"] * 20),
    "daily shopper": visits("d", "x", DAY * np.arange(100), some_items, slow),
    "weekly order": visits("d", "x", 7 * DAY * np.arange(20), lambda _: [5, 3, 8], slow).assign(event_type="purchase"),
    "all guests under one id": visits("g", "guest", RANDOM.uniform(0, DAY, 700), some_items, slow),
}


@pytest.mark.parametrize("name", PEOPLE)
def test_a_heavy_shopper_stays(name, prepared):
    assert dropped(prepared(in_time_order(CLEAN, PEOPLE[name]))) == {}


@pytest.mark.parametrize("pause", [1, 60])
def test_made_up_times_make_nobody_a_robot(pause, prepared):
    log = pd.concat([CLEAN, clicks("x", None, RANDOM.permutation(100), np.zeros(100))])
    assert dropped(prepared(log.assign(timestamp=START + pause * np.arange(len(log))))) == {}


def baskets(arrange):
    """Ids of one to three digits, which sort differently as text and as numbers."""
    random = np.random.default_rng(0)
    rows = [(n, item, START + n * HOUR) for n in range(100) for item in arrange(random.choice(ITEMS, 6, replace=False))]
    return pd.DataFrame(rows, columns=["session_id", "item_id", "timestamp"])


@pytest.mark.parametrize("arrange", [sorted, lambda items: sorted(items, key=str), lambda items: sorted(items)[::-1]])
def test_ties_that_are_sorted_by_id_are_shuffled(arrange, prepared):
    dataset = prepared(baskets(arrange))
    sessions = np.array(sessions_of(dataset), int)
    assert np.sort(sessions).ravel().tolist() == baskets(sorted).item_id.tolist()
    assert (np.diff(sessions) > 0).mean() == pytest.approx(0.5, abs=0.06)
    assert "shuffled" in dataset.notes()[-1]


def test_other_ties_keep_their_order(prepared):
    assert np.array(sessions_of(prepared(baskets(list))), int).ravel().tolist() == baskets(list).item_id.tolist()


@pytest.mark.parametrize("by", ["timestamp", "session_id"])
def test_a_newest_first_file_is_read_from_its_end(by, prepared):
    log = CLEAN.assign(timestamp=CLEAN.timestamp // 120 * 120).sort_values(by, kind="stable")
    assert prepared(log[::-1]).manifest.fingerprint == prepared(log).manifest.fingerprint


def test_papers_data_is_not_cleaned(prepared):
    doubled = in_time_order(CLEAN, CLEAN)
    assert dropped(prepared(doubled, clean=False)) == dropped(prepared(doubled.drop(columns="timestamp"))) == {}
    assert prepared(CLEAN, test=doubled).examples("test") == len(doubled) - 200
    assert prepared(CLEAN, test=doubled, clean=True).examples("test") == len(CLEAN) - 200
    with_preset = prepared(doubled, preset="yoochoose4")
    assert not dropped(with_preset).keys() & {"repeated events", "reloads"}
    assert "preset" in with_preset.notes()[-1]


def test_a_reading_with_next_to_no_examples_is_refused(prepared):
    misread = CLEAN.assign(session_id=np.r_[np.arange(16) // 2, np.arange(16, len(CLEAN))], user_id=None)
    with pytest.raises(UserError, match=r"only 8 examples from .* --min-session-clicks 2"):
        prepared(misread)
    assert prepared(misread, min_session_clicks=2).examples("train") == 6
    assert prepared(misread[:60]).examples("train") == 6


def test_inspect_says_what_prepare_does(prepared):
    dirty = in_time_order(CLEAN, CLEAN[::2], ROBOTS["fast"])
    summary, _ = summarise(open_log(dirty, LogOptions()), max_rows=10**6)
    assert summary.crawlers == ["x"]
    assert summary.notes == prepared(dirty).notes()
    assert (summary.clicks, summary.used_clicks, summary.sessions) == (len(dirty), len(CLEAN), 200)


@pytest.mark.parametrize(
    "file",
    [
        "raw/yoochoose-100k.tsv",
        "trivago/events.parquet",
        "globo/clicks.parquet",
        "online-retail/events.parquet",
        "retailrocket-events/events.parquet",
        "gowalla-users/checkins.parquet",
        "movielens-small/ratings.csv",
    ],
)
def test_real_peoples_logs_have_no_crawlers(file, real_data):
    summary, _ = summarise(open_log(real_data / file, LogOptions()), max_rows=10**6)
    assert summary.left_out.keys() <= {"repeated events", "reloads"}
