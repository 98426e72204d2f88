"""The event log: its writer, its consumers, and backups that are restored under them."""

import shutil
import sqlite3
from collections import Counter
from datetime import UTC, datetime, timedelta
from time import time

import pandas as pd
import pytest

import nextclick
from nextclick.errors import UserError
from nextclick.online.events import Event, EventLog
from nextclick.online.options import OnlineOptions
from nextclick.online.writable import WritableLog
from nextclick.online.writer import EventWriter, NotStored
from nextclick_models.clicks import Kind
from online_support import clicks_of, events_of, learner_of, position_of, post, store
from support import publish_small_model


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr("nextclick.online.writer.SETTLING_SECONDS", -1)


def writer_of(folder, **options):
    return EventWriter(folder, OnlineOptions(**options), background=False)


def exported(folder, **options):
    path = folder.parent / f"{time()}.parquet"
    nextclick.export_events(folder, path, **options)
    return pd.read_parquet(path)


def gained(folder, before):
    return dict(Counter(clicks_of(folder)) - Counter(before))


def test_the_log_counts_an_id_once_stores_all_or_nothing_and_knows_its_format(tmp_path):
    log, event = WritableLog(tmp_path / "log"), Event("s", "i", "e", None, 0, 0)
    unnamed = event._replace(event_id=None)
    assert log.append([[event, event], [event, unnamed, unnamed], []]) == [[True, False], [False, True, True], []]
    log._database.execute("PRAGMA max_page_count = 12")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        log.append([[event._replace(event_id="lost")], [unnamed._replace(item_id="x" * 2000)] * 99])
    assert (log.append([[event._replace(event_id="lost")]]), log.last_position()) == ([[True]], 4)
    log._database.execute("PRAGMA user_version = 3")
    with pytest.raises(UserError, match=r"format 3.*upgrade"):
        EventLog(tmp_path / "log")


def test_the_learner_cannot_write_the_log(counting):
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        learner_of(counting).log._database.execute("DELETE FROM events")


def test_switching_between_logs_learns_each_event_once(counting, tmp_path):
    before = clicks_of(counting)
    for name, item in ("a", "001"), ("b", "002"), ("a", "003"):
        post(learner := learner_of(counting, event_log=tmp_path / name), [[item]])
        learner.step()
    assert gained(counting, before) == {"001": 1, "002": 1, "003": 1}


def test_a_second_model_learns_a_pruned_log_once_and_holds_back_pruning(counting, tmp_path):
    log, second = {"event_log": tmp_path / "log"}, shutil.copytree(counting, tmp_path / "second")
    before, first = clicks_of(second), learner_of(counting, **log)
    post(first, [["001"]] * 90 + [["002"]] * 10)
    first.step()
    writer_of(counting, keep_events=10, **log).prune()
    late = learner_of(second, **log)
    for _ in range(3):
        late.step()
    assert (gained(second, before), position_of(late), late.is_due()) == ({"002": 10}, 100, False)

    writer_of(second, **log).prune()
    post(first, [["003"]] * 5)
    first.step()
    writer_of(counting, keep_events=1, **log).prune()
    assert exported(counting, **log).item_id.tolist() == ["003"] * 5


def test_a_log_that_went_back_to_a_backup_has_its_new_events_learned(counting, tmp_path):
    log, before = tmp_path / "log", clicks_of(counting)
    post(learner := learner_of(counting, event_log=log), [["001"]] * 3)
    learner.log._database.execute("VACUUM INTO ?", (str(tmp_path / "backup"),))
    post(learner, [["002"]] * 5)
    learner.step()
    post(restored := learner_of(counting, event_log=tmp_path / "backup"), [["003"]] * 7)
    restored.step()
    assert gained(counting, before) == {"001": 3, "002": 5, "003": 7}


@pytest.mark.parametrize("backup_has", ["no log", "part of the log", "another log"])
def test_restoring_a_backup_under_the_writer_loses_no_event(counting, tmp_path, backup_has):
    backup, before, writer = tmp_path / "backup", clicks_of(counting), writer_of(counting)
    expected = {"001": 2, "002": 3, "003": 4}
    if backup_has != "part of the log":
        shutil.copytree(counting, backup)
    if backup_has == "another log":
        post(learner_of(backup), [["004"]])
        expected["004"] = 1
    writer.append([events_of([["001"]] * 2)])
    learner_of(counting).step()
    if backup_has == "part of the log":
        shutil.copytree(counting, backup)
    writer.append([events_of([["002"]] * 3)])
    learner_of(counting).step()

    shutil.rmtree(counting)
    with pytest.raises(NotStored, match="gone or being restored"):
        writer.append([events_of([["refused"]])])
    assert "gone or being restored" in writer.status().problem
    assert not counting.exists()

    shutil.copytree(backup, counting)
    writer.append([events_of([["003"]] * 4)])
    learner_of(counting).step()
    assert Counter(exported(counting).item_id) == gained(counting, before) == expected
    status = writer.status()
    assert (status.problem, status.events_stored, status.events_learned) == (None, *[sum(expected.values())] * 2)


@pytest.mark.parametrize("removed", ["events.sqlite", "events.sqlite-wal", "events.sqlite*"])
def test_removing_the_log_alone_loses_nothing_and_repeats_nothing(counting, removed):
    before, writer = clicks_of(counting), writer_of(counting)
    writer.append([events_of([["001"]] * 2)])
    (learner := learner_of(counting)).step()
    learner.log.close()
    for path in (counting / "online").glob(removed):
        path.unlink()
    writer.append([events_of([["002"]])])
    learner_of(counting).step()
    assert Counter(exported(counting).item_id) == gained(counting, before) == {"001": 2, "002": 1}


def test_a_folder_that_is_still_being_copied_is_left_alone(counting, tmp_path, monkeypatch):
    writer, backup = writer_of(counting), shutil.copytree(counting, tmp_path / "backup")
    assert writer.is_ready()
    shutil.rmtree(counting)
    shutil.copytree(backup, counting)
    monkeypatch.setattr("nextclick.online.writer.SETTLING_SECONDS", 3600)
    assert (writer.is_ready(), (counting / "online").exists()) == (False, False)


def test_the_learner_follows_a_folder_that_was_swapped_for_one_with_equal_numbers(counting, tmp_path):
    learner = learner_of(counting, event_log=tmp_path / "log")
    learner.state()
    shutil.rmtree(counting)
    publish_small_model(counting, "pop")
    post(learner, [["001", "002"]])
    learner.step()
    assert (nextclick.load(counting).version, nextclick.load(counting).card.model) == (2, "pop")


def test_every_kind_is_exported_and_only_clicks_are_learned(counting):
    before, learner, now = clicks_of(counting), learner_of(counting), time()
    values = {Kind.PURCHASE: 19.5}
    store(learner, [Event("s", f"00{kind}", None, None, now + kind, now, kind, values.get(kind)) for kind in Kind])
    learner.step()
    events = exported(counting)
    assert events.event_type.tolist() == ["view", "cart", "purchase", "remove", "impression"]
    assert events.value.dropna().to_dict() == {2: 19.5}
    assert (gained(counting, before), position_of(learner)) == ({"000": 1, "001": 1, "002": 1}, 5)
    kinds = learner.state().reservoir.examples["kind"].to_pylist()
    assert [own for own in kinds if any(own)] in ([[0, 1], [0, 1, 2]], [[0, 1, 2], [0, 1]])


def test_export_since_a_time_or_an_age(counting):
    now = datetime.now(UTC)
    ages = {"old": timedelta(days=3), "new": timedelta(hours=1)}
    store(learner_of(counting), [Event("s", i, None, None, (now - age).timestamp(), 0) for i, age in ages.items()])
    yesterday = now - timedelta(days=1)
    for since in "24h", timedelta(days=2), yesterday, yesterday.isoformat(), f"{yesterday:%F}":
        assert exported(counting, since=since).item_id.tolist() == ["new"]
    with pytest.raises(UserError, match=r"--since takes .* not 'last week'"):
        exported(counting, since="last week")
