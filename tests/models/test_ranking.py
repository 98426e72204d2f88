import numpy as np
import pytest

from nextclick_models.ranking import best


@pytest.mark.parametrize("k", [1, 20, 256, 257, 1000, 5000])
def test_best_is_a_stable_sort_cut_short(k):
    scores = np.random.default_rng(0).integers(200, size=(5, 1000)).astype(np.float32)
    for row, items, kept in zip(scores, *best(scores, k), strict=True):
        assert items.tolist() == sorted(range(1000), key=lambda item: -row[item])[:k]
        assert (kept == row[items]).all()
