import numpy as np
import pytest

from nextclick_models.ranking import best, best_of_blocks


@pytest.mark.parametrize("k", [1, 20, 256, 257, 1000, 5000])
def test_best_is_a_stable_sort_cut_short(k):
    scores = np.random.default_rng(0).integers(200, size=(5, 1000)).astype(np.float32)
    for row, items, kept in zip(scores, *best(scores, k), strict=True):
        assert items.tolist() == sorted(range(1000), key=lambda item: -row[item])[:k]
        assert (kept == row[items]).all()


def test_blocks_give_the_same_list_even_where_scores_tie():
    scores = np.random.default_rng(0).integers(20, size=(5, 1000)).astype(np.float32)
    blocks = [(scores[:, items], items) for items in np.array_split(np.arange(1000), 13)]
    assert best_of_blocks(blocks, 5, 100).items.tolist() == np.argsort(-scores, kind="stable")[:, :100].tolist()
