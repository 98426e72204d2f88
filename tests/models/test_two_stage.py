from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick.evaluation.protocol import NextClickSet
from nextclick.recommender.scoring import rank
from nextclick.training.loaders import HeldOutExamples
from nextclick.training.loop import fit
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job, Training
from nextclick.training.updates import train_held_out
from nextclick_models.clicks import Kind
from nextclick_models.content import Code
from nextclick_models.contract import Size
from nextclick_models.graphs import items as item_graph
from nextclick_models.layers import unit
from nextclick_models.sessions import UNKNOWN, Prefixes, Sessions
from nextclick_models.two_stage import counting
from nextclick_models.two_stage.feature_names import COLUMN, each
from nextclick_models.two_stage.model import TwoStage
from nextclick_models.two_stage.settings import TwoStageSettings
from nextclick_models.two_stage.similar import similar_items
from nextclick_models.two_stage.training import LOSS_EXPONENT, ranker_spec
from nextclick_models.two_stage.unclicked import place_by_first_stage
from support import cycle_sessions, sku, small_settings, train_in_process, write_dataset

logs = st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=10), min_size=2, max_size=12)
seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def counted(*parts, size=Size(8, 2), **changes):  # noqa: B008
    torch.manual_seed(0)
    model = TwoStage(TwoStageSettings(**{"dim": 8, "horizon": 16} | changes))
    model.grow(size)
    for part in parts:
        model.count(part)
    model.eval().reindex()
    return model


def edges(model, channel):
    sources = np.repeat(np.arange(model.item_count), np.diff(model.graph.offsets.numpy())).tolist()
    pairs = zip(sources, model.graph.neighbours.tolist(), strict=True)
    weights = model.graph.weights[:, channel] * model.graph.scales[channel]
    return {pair: weight for pair, weight in zip(pairs, weights.tolist(), strict=True) if weight}


def statistics(model):
    return counting.statistics_now(model.statistics.numpy(), float(model.lag), model.settings.horizon)


@seeded
@given(logs)
def test_graph_weights_are_the_literal_counts(sessions):
    model = counted(Sessions.of(sessions))
    forward, backward, later, together, recent = (Counter() for _ in range(5))
    for age, clicks in enumerate(reversed(sessions)):
        forward.update(pairwise(clicks))
        backward.update(pairwise(clicks[::-1]))
        pairs = [(a, b, far - near) for near, a in enumerate(clicks) for far, b in enumerate(clicks) if near != far]
        for a, b, distance in pairs:
            later.update({(a, b): 1 / distance} if distance > 1 else {})
        together.update({pair[:2] for pair in pairs})
        recent.update({pair[:2]: np.exp(-age / 16 / counting.GRAPH_HORIZONS) for pair in pairs})
    assert edges(model, item_graph.FORWARD) == forward
    assert edges(model, item_graph.BACKWARD) == backward
    assert edges(model, item_graph.TOGETHER) == together
    assert edges(model, item_graph.LATER) == pytest.approx(later, rel=1e-5)
    assert edges(model, item_graph.RECENT_TOGETHER) == pytest.approx(recent, rel=1e-5)


@seeded
@given(logs, st.integers(1, 11))
def test_counting_sessions_later_equals_counting_them_at_once(sessions, cut):
    cut, users = min(cut, len(sessions) - 1), [n % 3 - 1 for n in range(len(sessions))]
    whole = counted(Sessions.of(sessions, users), history=6)
    parts = counted(Sessions.of(sessions[:cut], users[:cut]), Sessions.of(sessions[cut:], users[cut:], cut), history=6)
    for channel in range(item_graph.CHANNELS):
        assert edges(parts, channel) == pytest.approx(edges(whole, channel), rel=1e-5)
    np.testing.assert_allclose(statistics(parts), statistics(whole), rtol=1e-5, atol=1e-6)
    latest = [item for clicks in sessions[1::3] for item in clicks][::-1][:6]
    assert parts.histories[0].tolist() == whole.histories[0].tolist() == latest + [UNKNOWN] * (6 - len(latest))


def test_an_item_keeps_only_its_strongest_neighbours():
    sessions = [[0, other] for other in range(1, 8)] + [[0, 3], [0, 6]] * 3
    model = counted(Sessions.of(sessions[:9]), Sessions.of(sessions[9:], start=9), graph_neighbours=2)
    assert {b for a, b in edges(model, item_graph.FORWARD) if a == 0} == {3, 6}
    assert model.graph.offsets.diff().max() == 2


def test_one_wild_timestamp_does_not_erase_what_is_recent():
    usual = Sessions.of([[0, 1]] * 5)
    before, after = counted(usual), counted(usual, Sessions.of([[2, 3]], start=1e12))
    assert edges(after, item_graph.RECENT_FORWARD)[0, 1] > 0.9 * edges(before, item_graph.RECENT_FORWARD)[0, 1]


def test_a_session_whose_start_was_never_counted_makes_no_count_negative():
    model = counted(replace(Sessions.of([[1, 2]]), earlier=np.array([True, False])))
    assert statistics(model).min() == 0
    assert model.candidates(Prefixes.of([[1]]))[1].isfinite().all()


def test_features_of_a_known_case():
    model = counted(Sessions.of([[1, 2], [1, 2], [3, 1], [5]], [UNKNOWN, UNKNOWN, UNKNOWN, 1]))
    heads, features = model.candidates(Prefixes.of([[1, 4, 3, 1]], [1]))
    of = dict(zip(heads[0].tolist(), features[0].numpy(), strict=True))

    def having(column):
        return {item: pytest.approx(row[column], rel=1e-5) for item, row in of.items() if row[column]}

    assert having(COLUMN.is_last) == having(COLUMN.is_first) == {1: 1}
    assert having(COLUMN.is_previous) == {3: 1}
    assert having(COLUMN.followed_last) == {4: 1}
    assert having(COLUMN.decayed_count) == {1: 1 + 0.7**3, 3: 0.7, 4: 0.7**2}
    assert having(COLUMN.session_count) == {1: np.log(3), 3: np.log(2), 4: np.log(2)}
    assert having(COLUMN.last_edge_forward) == {2: np.log(3)}
    assert having(COLUMN.last_edge_backward) == {3: np.log(2)}
    assert having(COLUMN.previous_edge_forward) == {1: np.log(2)}
    assert having(COLUMN.history_count) == {5: 1}
    assert of[6][COLUMN.last_cosine] == pytest.approx(float(model.vectors[6] @ model.vectors[1]), abs=1e-6)


def test_similar_items_are_nearly_the_exact_ones():
    torch.manual_seed(0)
    vectors = unit(torch.randn(12_000, 12))
    exact, found = (
        (vectors[:300] @ vectors.T).topk(16).indices,
        torch.from_numpy(similar_items(vectors, 16).items[:300]),
    )
    assert (exact[:, :, None] == found[:, None, :]).any(2).float().mean() > 0.98


def test_retrieval_from_neighbours_agrees_with_an_exact_scan(tmp_path):
    dataset = write_dataset(tmp_path / "data", cycle_sessions(4000, items=1500), shard_sessions=2000)
    model = train_in_process(dataset, tmp_path / "m", "two-stage", small_settings("two-stage", negatives=256)).model
    prefixes = Prefixes.of([[n, n + 1, n + 700] for n in range(0, 600, 3)])
    shortcut = rank(model, prefixes, 5).items
    model.settings = model.settings.model_copy(update={"retrieval": "exact"})
    assert (shortcut == rank(model.eval(), prefixes, 5).items).mean() > 0.97


def test_a_new_item_is_recommended_from_counts_alone(tmp_path):
    shop = train_in_process(write_dataset(tmp_path / "data", cycle_sessions()), tmp_path / "m", "two-stage")
    model, new = shop.model, shop.model.item_count
    model.grow(Size(new + 1))
    model.count(Sessions.of([[7, new]] * 40, start=600))
    model.eval().reindex()
    assert new in rank(model, Prefixes.of([[7]]), 5).items[0]


def test_the_ranker_finds_no_signal_in_random_clicks_unless_it_is_shown_its_targets(tmp_path):
    clicks = np.random.default_rng(0).integers(300, size=(5000, 3))
    dataset = write_dataset(tmp_path / "data", [list(map(sku, row)) for row in clicks], shard_sessions=5000)
    job = Job(dataset, "two-stage", small_settings("two-stage", head=100, epochs=1), JobOptions(refit=False))

    def ranker_loss(training):
        """In nats, so that guessing among 100 scores log(100)."""
        loss = [epoch.loss for epoch in training.run.state.record.epochs if epoch.phase == "fit ranker"][-1]
        return -np.log(1 - LOSS_EXPONENT * loss) / LOSS_EXPONENT

    honest = Training(job)
    card = honest.complete()
    assert ranker_loss(honest) > np.log(100) - 0.25
    assert card.test.metrics["HR@20"] == pytest.approx(20 / 300, abs=0.025)

    honest.run.state.record.epochs.clear()
    learned = HeldOutExamples(honest.run, NextClickSet.within(Size(300), dataset, "train"))
    fit(honest.run, ranker_spec(honest.model, learned), "fit ranker")
    assert ranker_loss(honest) < np.log(100) - 1


def test_a_users_earlier_sessions_shape_the_list(tmp_path):
    users = np.random.default_rng(0).integers(40, size=2500).tolist()
    sessions = [["home", f"favourite-{user}"] for user in users]
    dataset = write_dataset(tmp_path / "data", sessions, [f"u{user}" for user in users])
    shop = train_in_process(dataset, tmp_path / "m", "two-stage")
    assert [shop.recommend(["home"], 1, user_id=f"u{n}")[0].item_id for n in range(40)] == [
        f"favourite-{n}" for n in range(40)
    ]


def test_recency_follows_real_time_where_there_is_any():
    def latest_popularity(clock):
        sessions = Sessions.of([[0]] * 20 + [[1]] * 20)
        return statistics(counted(replace(sessions, clock=clock)))[:2, 0].tolist()

    burst, steady = latest_popularity(np.arange(40) * 1e-4), latest_popularity(np.arange(40.0))
    assert burst[0] == pytest.approx(burst[1], rel=0.01)
    assert steady[0] < steady[1] / 1000


def features_of(model, prefixes):
    """For one prefix: a function from a feature's name to the items for which it is not 0."""
    heads, features = model.candidates(prefixes)

    def having(name):
        column = features[0, :, getattr(COLUMN, name)].tolist()
        return {item: pytest.approx(own, rel=1e-4) for item, own in zip(heads[0].tolist(), column, strict=True) if own}

    return having


def with_columns(prefixes, **columns):
    return replace(prefixes, clicks=prefixes.clicks.with_columns(**{k: np.array(v) for k, v in columns.items()}))


def test_counts_that_fade_far_in_many_small_updates_equal_those_of_one():
    sessions = replace(Sessions.of([[n % 5, n % 3 + 5] for n in range(120)]), clock=np.arange(120) * 2.0)
    whole, parts = counted(sessions), counted(*(sessions[np.arange(n, n + 3)] for n in range(0, 120, 3)))
    assert parts.lag < 2 and parts.graph.fading > 0.1  # both were brought up to date on the way
    np.testing.assert_allclose(statistics(parts), statistics(whole), rtol=1e-4, atol=1e-6)
    assert statistics(parts)[[0, 4], counting.STATISTICS.index("age")] == pytest.approx([119 / 8, 115 / 8])
    assert edges(parts, item_graph.LATEST_FORWARD) == pytest.approx(edges(whole, item_graph.LATEST_FORWARD), rel=1e-3)


def test_an_update_leaves_the_stored_counts_of_other_items_as_they_are():
    first = Sessions.of([[0, 1], [1, 2]])
    before, after = counted(first), counted(first, Sessions.of([[5, 6]], start=3))
    assert torch.equal(after.statistics[:5], before.statistics[:5])
    assert torch.equal(after.graph.weights[: len(before.graph.weights)], before.graph.weights)
    assert statistics(after)[1, 0] < statistics(before)[1, 0] / 10


@seeded
@given(logs, st.integers(1, 9), st.integers(1, 9))
def test_a_session_that_goes_on_gains_no_links_or_history_from_its_own_clicks(sessions, first, second):
    *others, own = sessions
    log, cuts = Sessions.of(others, [0] * len(others)), sorted({min(first, len(own)), min(second, len(own))})
    parts = [
        replace(Sessions.of([own[:end]], [0], start=len(log) - 1), earlier=np.arange(end) < start)
        for start, end in pairwise([0, *cuts])
    ]
    prefix, models = Prefixes.of([[*own[: cuts[-1]], 8]], [0]), []
    for live in ([], parts, [replace(Sessions.of([own[: cuts[-1]]], [0], start=len(log) - 1))]):
        models.append(counted(log, size=Size(9, 1), history=200))
        for part in live:
            models[-1].count(part)
    clean, corrected, as_whole = (features_of(model, prefix) for model in models)
    for name in [*each("session_edge", item_graph.CHANNEL_NAMES[:4]), "links", "history_count", "history_length"]:
        assert corrected(name) == clean(name), name
    assert as_whole("history_length") != clean("history_length")  # a session that has ended does count


def test_an_item_that_takes_off_reaches_the_head_of_sessions_that_have_no_link_to_it():
    old = Sessions.of([[n, n + 1] for n in range(198)])
    model, prefixes = counted(old, size=Size(200), head=10, cosine_scale=4), Prefixes.of([[n] for n in range(20, 60)])
    assert (model.candidates(prefixes)[0] == 199).any(1).mean() < 0.3
    model.count(replace(Sessions.of([[198, 199]] * 2000), clock=np.full(2000, 198.0)))
    assert (model.candidates(prefixes)[0] == 199).any(1).all()


def test_features_of_kinds_and_times():
    log = Sessions.of([[1, 2], [1, 3]])
    model = counted(replace(log, clicks=log.clicks.with_columns(kind=np.int8([0, Kind.CART, 0, Kind.PURCHASE]))))
    kinds = np.int8([Kind.VIEW, Kind.CART, Kind.CART, Kind.PURCHASE, Kind.VIEW])
    prefix = with_columns(Prefixes.of([[1, 1, 2, 2, 4]]), kind=kinds)
    having = features_of(model, with_columns(prefix, time=[100.0, 110, 140, 145, 205]))
    assert (having("carted"), having("purchased"), having("in_cart")) == ({1: 1, 2: 1}, {2: 1}, {1: 1})
    assert (list(having("item_cart_rate")), list(having("item_purchase_rate"))) == ([2], [3])
    assert having("since_clicked") == {1: np.log1p(95), 2: np.log1p(60)}
    assert having("dwell") == {1: np.log1p(40), 2: np.log1p(65)}
    assert (having("last_gap")[7], having("duration")[7]) == (np.log1p(60), np.log1p(105))
    assert features_of(model, prefix)("has_times") == {}
    odd = with_columns(prefix, time=[np.nan, 1e300, 5, -1e300, 7])
    assert model.candidates(odd)[1].half().isfinite().all()


def test_features_of_the_catalogue():
    model = counted(Sessions.of([range(8)]))
    attributes = model.attributes
    attributes.codes[:5, Code.CATEGORY] = torch.tensor([7, 7, 9, 9, 7])
    attributes.codes[[0, 3], Code.GROUP] = 5
    attributes.prices[:3] = torch.tensor([10.0, 20, 1e9])
    attributes.title_words = torch.tensor([[1, 2], [1, 3], [2, 1], [4, 0], *[[1, 0]] * 4], dtype=torch.int32)
    having = features_of(model.eval(), Prefixes.of([[2, 0]]))
    assert (having("same_category"), having("same_group"), having("same_brand")) == (
        {0: 1, 1: 1, 4: 1},
        {0: 1, 3: 1},
        {},
    )
    assert having("session_share_category") == {1: 1 / 1.7, 4: 1 / 1.7, 3: 0.7 / 1.7}
    assert having("last_price_ratio") == {1: np.log(2), 2: 3}
    overlap = {item: own.expected for item, own in having("last_title_overlap").items()}
    assert 3 not in overlap
    assert overlap[2] > 5 * overlap[1]  # the word that nearly every title has says little


def test_an_item_that_nobody_has_clicked_keeps_its_place_by_stage_one():
    scores, queried = np.float32([[5, -9, 1, 3, -8, -7]] * 4), np.float32([[1, 2.5, 3, 2, 9, 0]] * 4)
    place_by_first_stage(scores, queried, np.array([[0, 1, 0, 0, 1, 1], [1] * 6, [0] * 6, [1, 0, 0, 0, 0, 0]], bool))
    orders = ["".join(map(str, order)) for order in np.argsort(-scores)]
    assert orders == ["401325", "421305", "032541", "325401"]


def test_items_that_were_seen_leave_the_head_where_nobody_returns_to_one():
    model, seen = counted(Sessions.of([[1], [2], [3]]), head=4), Prefixes.of([[1, 2, 3]])
    for held_out, in_head in (([[1, 2]] * 600, 0), ([[1, 2]] * 590 + [[1, 1]] * 10, 3)):
        model.choose_bonuses([Sessions.of(held_out).examples()])
        assert np.isin(model.candidates(seen)[0], [1, 2, 3]).sum() == in_head


def test_the_ranker_learns_a_new_habit_online_unless_its_rate_is_zero(tmp_path):
    shop = train_in_process(write_dataset(tmp_path / "data", cycle_sessions()), tmp_path / "m", "two-stage")
    model, cycle, random, moments = shop.model, shop.items.numbers, np.random.default_rng(0), {}
    prefixes, targets = Sessions.of([[cycle[sku(n % 60)], cycle[sku((n + 2) % 60)]] for n in range(900)]).examples()

    def share_first():
        return (rank(model.eval(), prefixes, 1).items[:, 0] == targets).mean()

    settings = model.settings
    model.settings = settings.model_copy(update={"ranker_update_rate": 0})
    assert (train_held_out(model, prefixes, targets, moments, random), share_first()) == ({}, 0)
    model.settings = settings
    for _ in range(3):
        moments = train_held_out(model, prefixes, targets, moments, random)
    assert share_first() > 0.8
    assert moments["held_out/last.step"] > 60
