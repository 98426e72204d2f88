from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import nextclick
from nextclick.datasets.catalogue import with_catalogue
from nextclick.datasets.destination import claim
from nextclick.datasets.folder import PERIODS, Dataset
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.prepare import prepare
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions
from support import frame_of, stored, write_dataset

pytestmark = pytest.mark.usefixtures("local_ray")


def random_log(clicks=1500, seed=0):
    """Interleaved sessions, many of which end at the same time, over a catalogue that grows."""
    random = np.random.default_rng(seed)
    session = random.integers(500, size=clicks)
    return pd.DataFrame(
        {
            "session": [f"s{number}" for number in session],
            "user": [f"u{number // 3}" if number % 5 else None for number in session],
            "item": [f"{number:03d}" for number in random.integers(session // 2 + 1)],
            "time": 60 * (session // 40 + random.integers(3, size=clicks)),
        }
    ).drop_duplicates(["session", "item", "time"])


def sessions_by_end(log):
    ordered = log.sort_values("time", kind="stable")
    items = ordered.groupby("session").item.agg(list)
    return items[ordered.drop_duplicates("session", keep="last").session].tolist()


def described(dataset):
    return dataset.manifest.model_dump(exclude={"files"})


def run(source, out, test=None, shard_clicks=1_000_000, log=None, **split):
    with claim(out):
        return prepare(
            source, out, log=log or LogOptions(), split=SplitOptions(**split), test=test, shard_clicks=shard_clicks
        )


@pytest.fixture(scope="module")
def dataset(local_ray, tmp_path_factory):
    return run(random_log(), tmp_path_factory.mktemp("prepared") / "dataset", shard_clicks=400)


def test_whole_sessions_are_split_by_their_end(dataset):
    periods = [stored(dataset, name) for name in PERIODS]
    assert [session for period in periods for session in period] == sessions_by_end(random_log())
    usable = [sum(len(session) > 1 for session in period) for period in periods]
    assert usable[1] == usable[2] == round(0.08 * sum(usable))


def test_shards_are_small_and_consecutive(dataset):
    shards = [shard for name in PERIODS for shard in dataset.manifest.periods[name].shards]
    assert len(shards) > 3
    assert max(shard.clicks for shard in shards) < 420
    assert [shard.first_session for shard in shards] == np.cumsum([0, *(s.sessions for s in shards[:-1])]).tolist()
    assert sorted(path.name for path in dataset.path.parent.iterdir()) == ["dataset"]


def test_ids_are_numbered_and_counted_by_period(dataset):
    ids, seen = dataset.item_ids().to_pylist(), []
    for name in PERIODS:
        clicks = [item for session in stored(dataset, name) for item in session]
        seen += sorted(set(clicks) - set(seen))
        assert ids[: dataset.manifest.periods[name].items] == seen
        assert pq.read_table(dataset.files / "item_clicks.parquet")[name].to_pylist()[: len(seen)] == [
            clicks.count(item) for item in seen
        ]


def test_sessions_keep_their_users(dataset):
    users, owners = [*dataset.user_ids().to_pylist(), ""], random_log().fillna("").groupby("session").user.first()
    for period in dataset.manifest.periods.values():
        table = pa.concat_tables(pq.read_table(dataset.files / shard.file) for shard in period.shards).to_pandas()
        assert [users[user] for user in table.user] == owners[table.session_id].tolist()
        assert table.user.max() == period.users - 1


def test_format_files_and_blocks_change_nothing(dataset, tmp_path):
    log = random_log()
    log[:700].to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    log[700:].to_parquet(tmp_path / "b.parquet")
    blocks = ray.data.from_pandas([log[:1], log[1:1], log[1:900], log[900:]]).map_batches(lambda batch: batch)
    for source in [tmp_path / "a.tsv", tmp_path / "b.parquet"], blocks:
        assert described(run(source, tmp_path / "out", shard_clicks=400)) == described(dataset)


def test_a_sampled_split_is_near_its_shares_and_the_same_for_any_files(tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.datasets.cuts.SAMPLED_CLICKS", 700)
    log = random_log()
    log[:333].to_csv(tmp_path / "a.csv")
    log[333:].to_csv(tmp_path / "b.csv")
    whole = run(log, tmp_path / "whole", test_share=0.3)
    assert described(run(tmp_path / "*.csv", tmp_path / "parts", test_share=0.3)) == described(whole)
    assert [session for name in PERIODS for session in stored(whole, name)] == sessions_by_end(log)
    assert len(stored(whole, "test")) == pytest.approx(0.3 * log.session.nunique(), rel=0.25)


def test_a_periods_fingerprint_is_that_of_its_sessions(dataset, tmp_path):
    sessions = stored(dataset, "test")
    alone = run(frame_of(sessions), tmp_path / "out", validation_share=0, test_share=0).manifest
    assert alone.periods["train"].fingerprint == dataset.manifest.periods["test"].fingerprint
    assert alone.periods["validation"].shards == alone.periods["test"].shards == []
    merged = run(
        frame_of([sessions[0] + sessions[1], *sessions[2:]]), tmp_path / "out", validation_share=0, test_share=0
    )
    assert merged.manifest.periods["train"].fingerprint != alone.periods["train"].fingerprint


def test_a_test_log_is_a_period_of_its_own(tmp_path):
    dataset = run(frame_of(["ab", "bc", "ca"]), tmp_path / "out", test=frame_of(["za"]))
    assert [stored(dataset, name) for name in PERIODS] == [[["a", "b"], ["b", "c"]], [["c", "a"]], [["z", "a"]]]
    assert dataset.manifest.test_is_separate


def test_steps_account_for_every_row_and_rare_items_leave_only_training(tmp_path, caplog):
    log = frame_of(["axb", "y", "ab", "xx", "xa"]).assign(event="view")
    log = pd.concat([log, pd.DataFrame({"session": [0, 0], "item": [None, "q"], "event": ["view", "cart"]})])
    dataset = run(log, tmp_path / "out", log=LogOptions(events="view"), min_item_clicks=2)
    assert [stored(dataset, name) for name in PERIODS] == [[["a", "b"]] * 2, [["x", "x"]], [["x", "a"]]]
    steps = [(step.dropped_rows, step.remaining_rows) for step in dataset.manifest.steps]
    assert steps == [(0, 12), (1, 11), (1, 10), (2, 8)]
    assert dataset.manifest.periods["train"].items == 2
    assert "line 11: no item" in caplog.text


def test_a_session_longer_than_a_shard_and_equal_times_without_cleaning(tmp_path):
    log = frame_of(["ab", "c" * 100_000, "ba", "aa"]).assign(time=7)
    dataset = run(log, tmp_path / "out", shard_clicks=15_000, log=LogOptions(clean=False))
    assert [list(map(len, stored(dataset, name))) for name in PERIODS] == [[2, 100_000], [2], [2]]


@pytest.mark.parametrize(
    ("sessions", "options", "message"),
    [
        (["a", "b", "c"], {}, "no sessions of two or more clicks"),
        (["ab", "b", "ca"], {}, "only 2 sessions"),
        (["ab", "cd", "ef"], {"min_item_clicks": 5}, "--min-item-clicks 5"),
        (["ab", "ac", "ef", "gh"], {"min_item_clicks": 2}, "training period has no session"),
        (["ab", "cd"], {"test": frame_of(["a"])}, "test log has no session"),
    ],
)
def test_too_little_is_explained_and_leaves_nothing(sessions, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        run(frame_of(sessions), tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


def test_an_error_in_a_task_arrives_plain_and_spares_the_old_dataset(tmp_path):
    before = run(frame_of(["ab"] * 3), tmp_path / "out")
    (tmp_path / "log.csv").write_bytes(b"session,item\n1,caf\xe9\n")
    with pytest.raises(UserError, match="--encoding") as caught:
        run(tmp_path / "log.csv", tmp_path / "out")
    assert type(caught.value) is UserError
    assert stored(before, "test") == [["a", "b"]]


def test_a_catalogue_adds_fields_and_unclicked_items_and_vouches_for_live_ids(tmp_path):
    log = frame_of(["ab", "bc", "ca"]).assign(time=np.arange(6) * 60)
    log.to_csv(tmp_path / "shop.csv", index=False)
    live = pa.table({"session_id": ["x"] * 3, "item_id": ["a", "listed", "made-up"], "timestamp": [400, 460, 520]})
    pq.write_table(live.replace_schema_metadata({"nextclick.export": "events"}), tmp_path / "live.parquet")
    ids = ["unclicked", "listed", "c", "b", "a"]
    products = pd.DataFrame({"id": range(5), "sku": ids, "title": [item.upper() for item in ids]})
    sources = [tmp_path / "shop.csv", tmp_path / "live.parquet"]
    dataset = prepare(sources, tmp_path / "out", log=LogOptions(), split=SplitOptions(), catalogue=products)
    assert dataset.item_ids().to_pylist() == dataset.items().numbered_ids.to_pylist() == ["a", "b", "c", "listed"]
    assert dataset.items()["title"].to_pylist() == ["A", "B", "C", "LISTED", "UNCLICKED"]

    newer = with_catalogue(dataset, products.assign(title="new"), None, tmp_path / "run")
    assert newer.items()["title"].to_pylist() == ["new"] * 5
    assert Dataset.open(tmp_path / "out").items()["title"][0].as_py() == "A"


def test_other_files_are_never_replaced(tmp_path):
    run(frame_of(["ab"] * 3), tmp_path / "out")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    for out in tmp_path, tmp_path / "out" / "notes.txt":
        with pytest.raises(UserError, match="not a prepared dataset"):
            nextclick.prepare(frame_of(["ab"] * 3), out)
    nextclick.prepare(frame_of(["abc"] * 3), tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 3
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "examples"),
    [("diginetica", (719_470, 60_858)), ("yoochoose64", (369_859, 55_898)), ("gowalla", (675_561, 155_332))],
)
def test_the_papers_splits_have_the_published_sizes(name, examples, real_data, tmp_path):
    dataset = run(real_data / name / "train.parquet", tmp_path / "out", test=real_data / name / "test.parquet")
    train, validation, test = (dataset.manifest.periods[period].examples for period in PERIODS)
    assert (train + validation, test) == examples


def test_a_dataset_at_a_relative_path_keeps_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert stored(write_dataset(Path("data"), [["a", "b"]] * 10), "test") == [["a", "b"]]
