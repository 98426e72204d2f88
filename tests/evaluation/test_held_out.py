import numpy as np
import pandas as pd
import pytest

import nextclick
from nextclick.errors import UserError
from nextclick.evaluation.metrics import ListSums
from nextclick_models.ranking import Ranking
from nextclick_models.sessions import UNKNOWN, Prefixes
from support import publish_small_model


def test_metrics_of_two_lists():
    """The first user's item 2 ties with the next, and so falls behind the cut-off."""
    tally = ListSums({3: np.zeros(10, np.int64)})
    ranking = Ranking(np.array([[0, 1, 2, 3], [0, 4, 5, 6]]), np.array([[4, 3, 2, 2], [4, 3, 2, 1]], np.float32))
    tally.add(ranking, Prefixes.of([[1, 2, 9, UNKNOWN], [0, 5]]))
    second = 1 / np.log2(3)
    assert tally.metrics([3]) == pytest.approx(
        {
            "Recall@3": (1 / 4 + 1) / 2,
            "NDCG@3": (second / (1 + second + 0.5) + 1.5 / (1 + second)) / 2,
            "Coverage@3": 0.5,
            "Entropy@3": np.log2(3) / 3 + 4 * np.log2(6) / 6,
        }
    )
    assert (tally.examples, tally.unknown_targets) == (6, 1)


def test_users_sets_train_evaluate_and_answer_for_a_user(training_here, tmp_path):
    random = np.random.default_rng(0)
    rows = [(f"u{user}", f"{user % 8}/{item}") for user in range(240) for item in random.permutation(12)[:9]]
    pairs = pd.DataFrame(rows, columns=["user_id", "item_id"])
    train, test = pairs[pairs.index % 9 > 1], pairs[pairs.index % 9 <= 1]
    model = nextclick.train(train, tmp_path / "m", model="dgcn-hn", test=test, progress=False)
    assert model.card.test.metrics["Recall@10"] > 0.95
    assert nextclick.evaluate(tmp_path / "m", test, workers=2) == model.card.test
    assert nextclick.evaluate(tmp_path / "m", train).metrics["Recall@20"] == 0

    found = model.recommend([], 5, user_id="u3")
    unseen = {f"3/{item}" for item in range(12)} - set(train[train.user_id == "u3"].item_id)
    assert ({item for item, _ in found}, found.fallback) == (unseen, False)
    assert model.recommend([], user_id="stranger").fallback

    nextclick.prepare(train, tmp_path / "sets", unordered=True)
    publish_small_model(tmp_path / "s-pop")
    with pytest.raises(UserError, match="s-pop needs sessions"):
        nextclick.evaluate(tmp_path / "s-pop", tmp_path / "sets")
