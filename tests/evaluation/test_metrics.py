import numpy as np
import pytest

from nextclick.evaluation.metrics import RankCounts
from nextclick.evaluation.protocol import NextClickSet
from nextclick_models.contract import Size
from nextclick_models.ranking import best
from nextclick_models.sessions import UNKNOWN
from support import cycle_sessions, train_in_process, write_dataset


def tallied(scores, targets, depth):
    scores = np.array(scores, np.float32)
    tally = RankCounts.empty(depth, scores.shape[1])
    tally.add(best(scores, depth + 1), np.array(targets))
    return tally


def test_a_worked_example():
    tally = tallied([[5, 4, 3, 2, 1]] * 3 + [[4, 5, 3, 2, 1]], [0, 2, 4, UNKNOWN], depth=3)
    assert tally.metrics([1, 3]) == pytest.approx(
        {"HR@1": 1 / 4, "MRR@1": 1 / 4, "NDCG@1": 1 / 4, "Coverage@1": 2 / 5}
        | {"HR@3": 2 / 4, "MRR@3": (1 + 1 / 3) / 4, "NDCG@3": (1 + 1 / 2) / 4, "Coverage@3": 3 / 5}
    )
    assert (tally.examples, tally.unknown_targets) == (4, 1)


def test_a_constant_score_earns_nothing():
    assert tallied(np.zeros((3, 30)), [0, 1, 2], depth=20).metrics([20])["HR@20"] == 0


def test_ranks_equal_a_count_over_the_whole_catalogue_with_ties_last():
    random = np.random.default_rng(0)
    scores, targets = random.integers(12, size=(500, 30)), random.integers(30, size=500)
    ranks = (scores >= scores[np.arange(500), targets, None]).sum(1)
    assert tallied(scores, targets, 10).metrics([10])["MRR@10"] == pytest.approx(np.mean((ranks <= 10) / ranks))


def test_workers_shares_add_up_to_the_same_counts(tmp_path):
    dataset = write_dataset(tmp_path / "data", cycle_sessions(1500))
    model = train_in_process(dataset, tmp_path / "m", "s-pop").model
    examples = NextClickSet.within(Size(60), dataset, "train")
    first, second, third = (examples.score(model, [20], worker, 3) for worker in range(3))
    assert min(first.examples, second.examples, third.examples) > 0
    assert (first + second + third).metrics([5, 20]) == examples.score(model, [20]).metrics([5, 20])
    assert (first + second + third).examples == dataset.manifest.periods["train"].examples
