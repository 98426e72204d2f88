"""No one visitor can spoil the lists."""

from collections import Counter
from time import time

import pytest

import nextclick
from nextclick.online.events import Event
from nextclick.recommender.versions import read_current
from online_support import clicks_of, learner_of, post, store
from support import CYCLE, sku


def learn(learner, parts):
    """What the model has gained, once each part of the events has been learned in turn."""
    before = Counter(clicks_of(learner.folder))
    for events in parts:
        store(learner, events)
        learner.step()
    return Counter(clicks_of(learner.folder)) - before


def clicks(session, items, user=None, received=1_800_000_000.0):
    return [Event(session, item, None, user, received + place, received) for place, item in enumerate(items)]


@pytest.mark.parametrize(("size", "counted"), [(1000, {}), (37, {"001": 3, "050": 2})])
def test_a_session_that_repeats_itself_counts_a_few_times_at_most(counting, size, counted):
    events = clicks("bot", ["001", "050"] * 500)
    parts = [events[start : start + size] for start in range(0, len(events), size)]
    assert learn(learner_of(counting), parts) == counted
    assert read_current(counting).consumer.ignored_events == 1000 - sum(counted.values())


def test_a_reload_counts_once_and_a_later_return_again(counting):
    events = [Event("s", "001", None, None, 1_800_000_000.0 + at, 1_800_000_000.0) for at in (0, 3, 60)]
    assert learn(learner_of(counting), [events]) == {"001": 2}


def test_a_long_session_counts_for_its_first_hundred_clicks_of_a_day(counting):
    items = [sku(number * step % CYCLE) for step in (1, 7) for number in range(CYCLE)]
    parts = [clicks("s", items[:70]), clicks("s", items[70:]), clicks("s", items[:5], received=1_800_090_000.0)]
    assert learn(learner_of(counting), parts) == Counter(items[:100] + items[:5])


@pytest.mark.parametrize(("user", "counted"), [("bot", {"001": 10, "050": 4}), ("guest", {"001": 40, "050": 40})])
def test_a_user_cannot_get_round_the_limits_with_new_sessions(counting, user, counted):
    sessions = [clicks(f"s{number}", ["001", "050"], user) for number in range(40)]
    parts = [[click for session in half for click in session] for half in (sessions[:20], sessions[20:])]
    assert learn(learner_of(counting), parts) == counted


def test_made_up_ids_change_nothing(folder):
    learner = learner_of(folder)
    post(learner, [["010", f"made-up {number}"] for number in range(500)])
    post(learner, [["one user's"]] * 9, user="bot")
    learner.step()
    assert (nextclick.load(folder).version, read_current(folder).consumer.waiting_items) == (1, 501)


def test_a_new_id_joins_with_all_of_its_clicks_once_five_visitors_have_had_it(counting):
    sessions = [clicks(f"s{number}", ["010", "new"]) for number in range(4)]
    assert learn(learner_of(counting), sessions) == {}
    assert learn(learner_of(counting), [clicks("s4", ["011", "012", "new"])]) == {
        "010": 4,
        "011": 1,
        "012": 1,
        "new": 5,
    }
    assert not list((counting / "online").glob("waiting-*"))


def test_an_id_that_the_catalogue_lists_joins_at_once(counting):
    learner = learner_of(counting)
    learner.listed = {"listed"}
    assert learn(learner, [clicks("s", ["010", "listed", "unlisted"])]) == {"010": 1, "listed": 1}


def test_waiting_ids_expire_and_are_bounded(counting, monkeypatch):
    now, learner = time(), learner_of(counting)
    weekly = [clicks(f"s{week}", ["slow"], received=now + week * 7 * 86_400) for week in range(6)]
    assert learn(learner, weekly) == {}
    monkeypatch.setattr("nextclick.online.waiting.MOST_CLICKS", 20)
    post(learner, [[f"made-up {number}"] for number in range(100)])
    learner.step()
    assert read_current(counting).consumer.waiting_items == 20
