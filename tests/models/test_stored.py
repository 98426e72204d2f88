"""Stored weights and moments outlive new features, new buffers and format 1."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from nextclick.training.updates import train_on_examples
from nextclick_models.columns import decode_names, encode_names
from nextclick_models.contract import Size
from nextclick_models.registry import model_type
from nextclick_models.sessions import Prefixes, Sessions
from nextclick_models.tensors import padded
from nextclick_models.training.workers import WorkerGroup
from nextclick_models.two_stage.model import TwoStage

VERSIONS = Path(__file__).parents[1] / "fixtures/format-1/model/versions"
ONLINE = VERSIONS / "000016"  # a two-stage model with moments
PREFIXES = Prefixes.of([[3], [1, 2, 1], [7, 8, 9]], [0, -1, 1])
EXAMPLES = Sessions.of([[1, 2, 3], [4, 5]]).examples()
NAMED = {
    "ranker.feature_names.encoded": ["ranker.mean", "ranker.scale", "ranker.first.weight"],
    "statistic_names.encoded": ["statistics"],
    "surrounding_names.encoded": ["surroundings"],
    "graph.channel_names.encoded": ["graph.weights"],
}


def opened(version=ONLINE, state=None, kind=None):
    card = json.loads((version / "model.json").read_text())
    kind = kind or model_type(card["model"])
    model = kind(kind.settings_type(**card["settings"]))
    model.restore(state or load_file(version / "weights.safetensors"), users=3)
    return model.eval()


def with_columns(state, key, choose):
    """As a release would have stored it that had the columns which `choose` picks."""
    names = decode_names(state[key])
    columns = [names.index(name) for name in choose(names)]
    return state | {key: encode_names(choose(names))} | {name: state[name][..., columns] for name in NAMED[key]}


def assert_goes_on_learning(model, moments):
    before = model.scores(PREFIXES)
    model.count(Sessions.of([[1, 2, 3]], start=1e10))
    moments = train_on_examples(model, *EXAMPLES, moments, 1000, np.random.default_rng(0))
    model.reindex()
    assert np.isfinite(model.scores(PREFIXES)).all()
    assert not np.allclose(model.scores(PREFIXES), before)
    return moments


@pytest.mark.parametrize("version", sorted(VERSIONS.iterdir()), ids=lambda path: path.name)
def test_each_format_1_model_ranks_the_same_once_it_is_stored_anew(version):
    model = opened(version)
    np.testing.assert_array_equal(opened(version, model.state_dict()).scores(PREFIXES), model.scores(PREFIXES))
    if model.updates_by_gradient:
        assert_goes_on_learning(model, {})


def test_format_1_moments_reach_their_own_parameters_and_go_on():
    model, stored = opened(), load_file(ONLINE / "optimiser.safetensors")
    trainer = model.trainer(WorkerGroup(), from_scratch=False)
    trainer.restore_moments(stored)
    for number, name in enumerate(["age", "length", "project.weight", "attention", "age_bias"]):
        assert_close(trainer.optimiser.state[model.encoder.get_parameter(name)]["exp_avg"], stored[f"{number}.exp_avg"])
    steps = stored["0.step"].item()
    once = assert_goes_on_learning(model, stored)
    twice = assert_goes_on_learning(model, once)
    assert steps == stored["0.step"] < once["encoder.age.step"] < twice["encoder.age.step"]


@pytest.mark.parametrize("key", NAMED)
def test_columns_are_found_by_name_in_any_order(key):
    model = opened()
    reordered = opened(state=with_columns(model.state_dict(), key, lambda names: names[::-1]))
    assert_close(reordered.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_ranker_that_lacks_newer_features_ranks_as_it_did_and_goes_on_learning():
    model = opened()
    names = decode_names(model.ranker.feature_names.encoded)
    state = with_columns(model.state_dict(), "ranker.feature_names.encoded", lambda names: names[::2])
    older, (_, features) = opened(state=state), model.candidates(PREFIXES)
    standardised = (features[..., ::2] - state["ranker.mean"]) * state["ranker.scale"]
    hidden = torch.nn.functional.silu(standardised @ state["ranker.first.weight"].T + state["ranker.first.bias"])
    correction = torch.nn.functional.silu(model.ranker.second(hidden)) @ model.ranker.last
    assert_close(older.ranker(features), features[..., names.index("first_score")] + correction)
    assert not torch.allclose(older.ranker(features), model.ranker(features))
    assert_goes_on_learning(older, {})


class WithNewBuffers(TwoStage):
    def __init__(self, settings):
        super().__init__(settings)
        self.register_buffer("of_items", torch.zeros(0, 2))
        self.register_buffer("of_users", torch.zeros(0))
        self.register_buffer("threshold", torch.tensor(0.5))

    def grow(self, size: Size):
        super().grow(size)
        self.of_items, self.of_users = padded(self.of_items, size.items, -1), padded(self.of_users, size.users)


def test_a_model_that_lacks_newer_buffers_ranks_as_it_did_and_goes_on_learning():
    model = opened(kind=WithNewBuffers)
    assert (model.of_items.tolist(), len(model.of_users), model.threshold) == ([[-1, -1]] * 13, 3, 0.5)
    np.testing.assert_array_equal(model.scores(PREFIXES), opened().scores(PREFIXES))
    assert_goes_on_learning(model, load_file(ONLINE / "optimiser.safetensors"))


def test_what_cannot_rank_as_it_did_is_refused():
    state, key = opened().state_dict(), "ranker.feature_names.encoded"
    with pytest.raises(RuntimeError, match="has from_the_future, which this release does not know"):
        opened(state=state | {key: encode_names([*decode_names(state[key])[:-1], "from_the_future"])})
    with pytest.raises(RuntimeError, match="Unexpected key"):
        opened(state=state | {"from_the_future": torch.zeros(1)})
    with pytest.raises(RuntimeError, match="Missing key"):
        opened(state={name: value for name, value in state.items() if name != "encoder.age"})
