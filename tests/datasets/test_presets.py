"""The presets against the published recipes, written out on plain lists."""

from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

import nextclick
from nextclick.datasets.choices import choose
from nextclick.datasets.folder import PERIODS
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.prepare import prepare
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions
from support import frame_of, stored

pytestmark = pytest.mark.usefixtures("local_ray")

DAY = 86_400
START = 19_000 * DAY


def visits(count=900, longest=6):
    """Sessions of (time, item), a few days apart for each of thirty users."""
    random, found = np.random.default_rng(0), []
    for number in range(count):
        start = START + number // 30 * 2 * DAY + number % 30 * 2000
        items = random.zipf(1.3, random.integers(1, longest)) % 400 + number // 100
        found.append([(start + step, f"i{item}") for step, item in enumerate(items)])
    return found


def keep(sessions, items, least=2):
    kept = ([click for click in session if click[1] in items] for session in sessions)
    return [session for session in kept if len(session) >= least]


def counts(sessions):
    return Counter(item for session in sessions for _, item in session)


def supported(sessions):
    sessions = [session for session in sessions if len(session) > 1]
    return keep(sessions, {item for item, count in counts(sessions).items() if count >= 5})


def top(sessions, count):
    return keep(sessions, sorted(clicks := counts(sessions), key=lambda item: (-clicks[item], item))[:count], 1)


def assert_prepares(path, train, test, **options):
    log, split = choose(path, None, LogOptions(), SplitOptions(**options))
    dataset = prepare(path, path.with_name("out"), log=log, split=split, shard_clicks=1500)
    found = [stored(dataset, "train") + stored(dataset, "validation"), stored(dataset, "test")]
    assert found == [[[item for _, item in session] for session in part] for part in (train, test)]
    assert dataset.manifest.steps[-1].remaining_rows == sum(map(len, train + test))
    assert min(len(train), len(test)) > 10


def write(path, sessions, line, header=""):
    clicks = ((n, pd.Timestamp(time, unit="s"), item) for n, own in enumerate(sessions) for time, item in own)
    path.write_text(header + "".join(f"{line(*click)}\n" for click in clicks))
    return path


def test_diginetica(tmp_path):
    def line(number, time, item):
        return f"{number};NA;{item};{(time - time.normalize()).seconds * 1000};{time:%Y-%m-%d}"

    path = write(tmp_path / "views.csv", visits(), line, "sessionId;userId;itemId;timeframe;eventdate\n")
    sessions = supported(visits())
    for days in 7, 6:  # only the second has sessions on its boundary
        boundary = sessions[-1][-1][0] // DAY - days
        train = [session for session in sessions if session[-1][0] // DAY < boundary]
        test = keep([session for session in sessions if session[-1][0] // DAY > boundary], counts(train))
        assert_prepares(path, train, test, preset="diginetica", **({} if days == 7 else {"test_days": days}))


def test_yoochoose(tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.datasets.cuts.SAMPLED_CLICKS", 100)
    path = write(tmp_path / "clicks.dat", visits(), lambda n, time, item: f"{n},{time:%Y-%m-%dT%X}.000Z,{item},0")
    sessions = supported(visits())
    train = [session for session in sessions if session[-1][0] < sessions[-1][-1][0] - DAY]
    test, examples = keep(sessions[len(train) :], counts(train)), np.cumsum([len(s) - 1 for s in train[::-1]])
    assert_prepares(path, train[-1 - np.searchsorted(examples, examples[-1] // 4) :], test, preset="yoochoose4")


def test_gowalla_as_in_lessr(tmp_path):
    raw = visits(longest=30)
    path = write(
        tmp_path / "checkins.txt", raw, lambda n, time, item: f"{n % 30}\t{time:%Y-%m-%dT%XZ}\t1.5\t2.5\t{item}"
    )
    sessions = top([[next(run) for _, run in groupby(session, lambda click: click[1])][:20] for session in raw], 330)
    while sessions != (sessions := supported(sessions)):
        pass
    train = sessions[: len(sessions) - len(sessions) // 5]
    assert_prepares(path, train, keep(sessions[len(train) :], counts(train)), preset="gowalla", top_items=330)


def test_lastfm_as_in_gag(tmp_path):
    def line(number, time, item):
        return f'user_{number % 30}\t{time:%Y-%m-%dT%XZ}\t{"" if item == "i9" else item}\tThe "Band\t\tSong'

    raw = visits(longest=30)
    sessions = top(keep(raw, counts(raw).keys() - {"i9"}), 100)
    sessions = [session for session in sessions if 2 <= len(session) <= 20]
    cut = len(sessions) - round(0.4 * len(sessions))
    path = write(tmp_path / "plays.tsv", raw, line)
    assert_prepares(path, sessions[:cut], sessions[cut:], preset="lastfm-gag", top_items=100)


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("diginetica-train-item-views.csv", {"preset": "diginetica"}),
        ("yoochoose-100k.tsv", {"preset": "yoochoose4", "test_days": 0.25}),
        ("gowalla-checkins.txt", {"preset": "gowalla"}),
    ],
)
def test_presets_read_the_raw_files(file, options, real_data, tmp_path):
    dataset = nextclick.prepare(real_data / "raw" / file, tmp_path / "out", **options)
    assert all(dataset.examples(period) for period in PERIODS)
    assert min(len(session) for period in PERIODS for session in stored(dataset, period)) == 2


def test_unordered_pairs_are_shared_out_once_each_and_whatever_their_order(tmp_path):
    pairs = {(f"u{user}", f"i{item * user % 97}") for user in range(1, 200) for item in range(user % 20 + 1)}
    log = pd.DataFrame([*sorted(pairs), *sorted(pairs)[:50], (None, "i1")], columns=["user", "item"])
    first, second = (
        nextclick.prepare(rows, tmp_path / name, unordered=True, test_share=0.3)
        for name, rows in [("first", log), ("second", log[::-1])]
    )

    def pairs_of(dataset, period):
        users = dataset.user_ids().to_pylist()
        owners = [users[user] for s in dataset.manifest.periods[period].shards for user in dataset.sessions(s).users]
        return [(user, item) for user, items in zip(owners, stored(dataset, period), strict=True) for item in items]

    assert sorted(pair for period in PERIODS for pair in pairs_of(first, period)) == sorted(pairs)
    assert set(pairs_of(first, "test")) == set(pairs_of(second, "test"))
    assert first.examples("test") == pytest.approx(0.3 * len(pairs), rel=0.12)
    assert first.manifest.periods["train"].users == 199


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_support": 99}, "once items with little support are dropped"),
        ({"test_days": 1}, "--test-days needs times"),
        ({"unordered": True, "collapse_repeats": True}, "needs the order"),
    ],
)
def test_filters_that_cannot_work_are_explained(options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        nextclick.prepare(frame_of(["ab", "bc", "ca"]), tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []
