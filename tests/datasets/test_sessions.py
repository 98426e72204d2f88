"""Who a session belongs to, and the click columns that travel with it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from nextclick.datasets.folder import PERIODS, Dataset
from nextclick_models.clicks import Kind
from support import prepare_in_process, stored

START = 1_700_000_000
WHOLE = {"validation_share": 0, "test_share": 0}


def log_of(columns, *rows):
    """A row a minute."""
    log = pd.DataFrame(rows, columns=columns.split())
    return log.assign(timestamp=START + 60 * np.arange(len(log)))


def shards_of(dataset):
    return [shard for period in PERIODS for shard in dataset.manifest.periods[period].shards]


def by_id(dataset):
    ids = [own for shard in shards_of(dataset) for own in dataset.session_ids(shard).to_pylist()]
    return sorted(zip(ids, map("".join, stored(dataset, "train")), strict=True))


def test_a_session_id_that_visitors_share_is_a_session_of_each(tmp_path):
    rows = ("7", "v1", None, "A"), ("7", "v2", None, "X"), ("7", "v1", "ann", "B"), ("7", "v2", None, "Y")
    dataset = prepare_in_process(log_of("session_id visitor_id user_id item_id", *rows), tmp_path / "out", **WHOLE)
    assert by_id(dataset) == [("7", "AB"), ("7", "XY")]
    assert dataset.sessions(shards_of(dataset)[0]).users.tolist() == [0, -1]


def test_users_split_a_session_number_but_not_a_sign_in(tmp_path):
    rows = ("1", "ann", "A"), ("1", "ann", "B"), ("1", "bob", "X"), ("2", None, "C"), ("2", "ann", "D")
    dataset = prepare_in_process(log_of("session_id user_id item_id", *rows), tmp_path / "out", **WHOLE)
    assert by_id(dataset) == [("1", "AB"), ("1", "X"), ("2", "CD")]


def test_a_rare_change_of_account_stays_one_session_unless_it_comes_later(tmp_path):
    others = [(f"s{number}", "cy", "Z") for number in range(50)]
    rows = ("a", "ann", "A"), ("a", "bob", "B"), ("b", "ann", "C"), *others, ("b", "bob", "D")
    dataset = prepare_in_process(log_of("session_id user_id item_id", *rows), tmp_path / "out", **WHOLE)
    assert by_id(dataset)[:3] == [("a", "AB"), ("b", "C"), ("b", "D")]


def test_files_with_and_without_session_ids_train_together(tmp_path):
    log_of("user_id item_id", ("7", "A"), ("7", "B")).to_csv(tmp_path / "a.csv", index=False)
    log_of("session_id item_id", ("7", "X"), ("7", "Y")).to_csv(tmp_path / "b.csv", index=False)
    assert by_id(prepare_in_process(tmp_path / "*.csv", tmp_path / "out", **WHOLE)) == [("7", "AB"), ("7", "XY")]


def test_unordered_data_has_one_set_for_each_user_or_guest(tmp_path):
    rows = ("v1", "ann", "A"), ("v2", "ann", "A"), ("v2", "ann", "B"), ("v3", None, "C")
    dataset = prepare_in_process(log_of("visitor_id user_id item_id", *rows), tmp_path / "out", unordered=True, **WHOLE)
    assert by_id(dataset) == [("ann", "AB"), ("v3", "C")]


@pytest.mark.parametrize("options", [{}, {"min_item_clicks": 5}, {"first_clicks": 3, "top_items": 40}])
def test_click_columns_stay_aligned_through_filters_and_shards(options, tmp_path):
    random = np.random.default_rng(0)
    rows = [(f"s{random.integers(100)}", item) for item in random.integers(80, size=400)]
    log = log_of("session_id item_id", *rows)
    log["event_type"] = np.array(["view", "cart", "purchase"])[log.item_id % 3]
    log["value"] = log.item_id + 0.5
    dataset = prepare_in_process(log, tmp_path / "out", shard_clicks=100, **options)
    for shard in shards_of(dataset):
        clicks = dataset.sessions(shard).clicks
        items = np.array(dataset.item_ids(), int)[clicks.items]
        assert (items == log.item_id[(clicks.column("time") - START) // 60]).all()
        assert (clicks.column("kind") == items % 3).all()
        np.testing.assert_equal(clicks.column("value"), np.where(items % 3 == Kind.PURCHASE, items + 0.5, np.nan))


def test_a_fingerprint_covers_kinds_unless_all_are_views(tmp_path):
    log = log_of("session_id item_id", ("1", "A"), ("1", "B"))
    plain, views, carts = (
        prepare_in_process(own, tmp_path / str(number), **WHOLE).manifest
        for number, own in enumerate([log, log.assign(event_type="view"), log.assign(event_type="cart")])
    )
    assert plain.fingerprint == views.fingerprint != carts.fingerprint
    assert plain.periods["train"].fingerprint == carts.periods["train"].fingerprint


def test_a_format_1_dataset_opens_whole_and_its_log_keeps_its_fingerprints(tmp_path):
    old = Dataset.open(Path(__file__).parents[1] / "fixtures" / "format-1" / "dataset")
    log = pd.concat(pq.read_table(old.files / shard.file).to_pandas() for shard in shards_of(old))
    log = log.explode(["items", "times"]).astype({"items": int, "times": "datetime64[ns]"})
    log["items"] = np.array(old.item_ids())[log["items"]]
    log["user"] = np.append(old.user_ids(), None)[log["user"]]
    log.columns = ["session_id", "user_id", "item_id", "timestamp"]
    new = prepare_in_process(log, tmp_path / "out", clean=False)

    assert new.manifest.fingerprint == old.manifest.fingerprint
    assert new.manifest.periods == old.manifest.periods
    assert new.items() == old.items()
    assert old.notes() == ["Used 243 of 243 rows, in 60 sessions."]
    for shard in shards_of(old):
        assert new.session_ids(shard) == old.session_ids(shard)
        np.testing.assert_equal(new.sessions(shard).clicks.columns, old.sessions(shard).clicks.columns)
