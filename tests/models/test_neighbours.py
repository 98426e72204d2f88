"""The two nearest-neighbour models against their formulas."""

from collections import Counter

import numpy as np
import pytest

from nextclick_models.contract import Size
from nextclick_models.item_knn import ItemKnn, ItemKnnSettings
from nextclick_models.session_knn import SessionKnn, SessionKnnSettings
from nextclick_models.sessions import Prefixes, Sessions

ITEMS = 15
RANDOM = np.random.default_rng(0)
LOG = [RANDOM.integers(ITEMS, size=RANDOM.integers(2, 7)).tolist() for _ in range(60)]
QUERIES = [[3], [1, 7, 1], [4, 9, 2, 14]]


def scores(model):
    model.grow(Size(ITEMS))
    for start in (0, 30):
        model.count(Sessions.of(LOG[start : start + 30], start=start))
    return model.eval().scores(Prefixes.of(QUERIES))


def test_item_knn():
    having = Counter(item for session in LOG for item in set(session))
    for query, found in zip(QUERIES, scores(ItemKnn(ItemKnnSettings(shrinkage=2))), strict=True):
        expected = np.zeros(ITEMS)
        for age, a in enumerate(query[::-1]):
            for b in range(ITEMS):
                together = sum(a in session and session.count(b) > (a == b) for session in LOG)
                expected[b] += 0.7**age * together / ((having[a] * having[b]) ** 0.5 + 2)
        assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("neighbours", "item_sessions"), [(100, 100), (5, 100), (100, 3)])
def test_session_knn(neighbours, item_sessions):
    settings = SessionKnnSettings(
        neighbours=neighbours, item_sessions=item_sessions, horizon=10, recency_horizons=3, shared_weight=0.5
    )
    for query, found in zip(QUERIES, scores(SessionKnn(settings)), strict=True):
        similarity, shared, expected = Counter(), {}, np.zeros(ITEMS)
        for item in dict.fromkeys(query[::-1]):
            for n in [n for n, session in enumerate(LOG) if item in session][-item_sessions:]:
                weight = settings.click_decay ** query[::-1].index(item)
                similarity[n] += weight * np.exp((n - 59) / 30) / len(LOG[n]) ** 0.5
                shared.setdefault(n, len(LOG[n]) - 1 - LOG[n][::-1].index(item))
        for n, weight in similarity.most_common(neighbours):
            for place, item in enumerate(LOG[n]):
                distance = abs(place - shared[n])
                expected[item] += weight * (settings.distance_decay**distance if distance else settings.shared_weight)
        assert found == pytest.approx(expected, abs=1e-5)
