import json
from pathlib import Path

import pytest
import ray

import nextclick
from nextclick.errors import UserError
from nextclick.experiments.tuning import sweep as sweeps
from nextclick.experiments.tuning.proposals import importances, propose, size_of
from nextclick.experiments.tuning.record import Trial
from nextclick.experiments.tuning.space import search_space
from nextclick.training.phases import Job, Training
from nextclick.training.recipes import resolve_settings
from nextclick_models.contract import Range
from nextclick_models.registry import MODELS, model_type
from support import cycle_sessions, eventually, small_settings, write_dataset

SLOW_START = {name: value for name, value in small_settings("gru", epochs=4).items() if name != "learning_rate"}


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "data", cycle_sessions())


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("pop", "s-pop")])
def test_each_models_space_gives_valid_settings(name):
    for recipe in ["default", "paper"] if model_type(name).paper_recipe else ["default"]:
        changes = propose(search_space(name, recipe, {}, None), [], [], seed=0)
        assert resolve_settings(name, recipe, changes).items() >= changes.items()


def test_the_lessr_grid_is_tried_without_repeats():
    space, trials = search_space("lessr", "paper", {}, Path(__file__).parents[2] / "jobs/lessr-grid.yaml"), []
    assert size_of(space) == 100
    for number in range(1, 101):
        trials.append(Trial(number=number, changes=propose(space, trials, [], 0), state="complete", score=number % 7))
    assert len({trial.label for trial in trials}) == 100


def test_the_search_closes_in_on_the_setting_that_matters():
    space, trials = {"dropout": Range(0.0, 1.0), "dim": [8, 16], "epochs": Range(1, 9)}, []
    for number in range(1, 41):
        changes = propose(space, trials, [], 0)
        trials.append(Trial(number=number, changes=changes, state="complete", score=1 - abs(changes["dropout"] - 0.8)))
    assert sum(trial.score for trial in trials[-10:]) / 10 > 0.85
    assert next(iter(importances(space, trials))) == "dropout"


def test_a_space_file_has_the_settings_types(tmp_path):
    text = (
        "learning-rate: {low: 1e-4, high: 1e-2, log: true}\r\ndim: {low: 8, high: 16}\r\ncosine_scale: [none, 9, 9.0]"
    )
    (tmp_path / "space.yaml").write_text(text, encoding="utf-8-sig")
    space = search_space("gru", "default", {}, tmp_path / "space.yaml")
    assert repr(space) == repr(
        {"learning_rate": Range(1e-4, 1e-2, True), "dim": Range(8, 16), "cosine_scale": [None, 9.0]}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a line for each setting"),
        ("dim: [1, 2", "Cannot read"),
        ("dims: [1]", "no setting 'dims'"),
        ("dim: 3", "dim must be a list"),
        ("dim: [[3]]", "dim must be a list"),
        ("dim: [0]", "greater than or equal to 1"),
        ("dim: [1]\ndim: [2]", "twice"),
        ("dim: {low: 9, high: 3}", "low below high"),
        ("dim: {low: 3, high: 9, step: 2}", "dim must be a list"),
        ("epochs: [1, 2]", "both in the search space and given by --set"),
    ],
)
def test_a_bad_space_file_is_explained(tmp_path, text, message):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        search_space("gru", "default", {"epochs": 2}, tmp_path / "space.yaml")


@pytest.mark.parametrize("name", ["two-stage", "item-knn"])
def test_a_trial_never_opens_the_test_period(dataset, name):
    for shard in dataset.manifest.periods["test"].shards:
        (dataset.files / shard.file).unlink()
    assert Training(Job(dataset, name, small_settings(name))).try_out(lambda *_: None) > 0.5


def test_a_sweep_survives_failure_and_interruption(local_ray, dataset, tmp_path, monkeypatch, page):
    space = {"learning_rate": [0.01, 0.02, 1e-7, 1e-8, 1e-9, 1e39], "item_learning_rate": [1e-6]}
    arguments = {"model": "gru", "space": space, "settings": SLOW_START, "trials": 50, "progress": False}
    record = sweeps._Search.on_trial_complete

    def interrupting(search, *given, **named):
        record(search, *given, **named)
        if len(search.sweep.trials) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sweeps._Search, "on_trial_complete", interrupting)
        nextclick.tune(dataset.path, tmp_path / "m", **arguments)
    before = json.loads((tmp_path / "m/.run/trials.json").read_text())["trials"]
    with pytest.raises(UserError, match="differs in search space"):
        nextclick.tune(dataset.path, tmp_path / "m", **arguments | {"space": {"dropout": [0]}}, resume=True)
    sweep = nextclick.tune(dataset.path, tmp_path / "m", **arguments, resume=True)

    assert [trial.model_dump() for trial in sweep.trials[:3]] == before
    assert sorted(trial.number for trial in sweep.trials) == list(range(7))
    assert {trial.state for trial in sweep.trials} == {"complete", "stopped", "failed"}
    assert (sweep.defaults.changes, sweep.defaults.state) == ({}, "complete")
    winner, card = sweep.ranked()[0], nextclick.load(tmp_path / "m").card
    assert winner.score == max(trial.score or 0 for trial in sweep.trials)
    assert (winner.number, card.test) == (sweep.winner, sweep.test)
    assert card.settings.items() >= winner.changes.items()
    assert not (tmp_path / "m/.run").exists()
    page.goto((tmp_path / "m/tuning.html").as_uri())
    assert page.locator("#trials tbody tr").count() == 7
    assert "diverged" in page.inner_text("#trials")
    assert "Which settings mattered" in page.locator("h2").all_inner_texts()


def test_teams_of_workers_keep_to_the_time_and_free_their_cpus(local_ray, dataset, tmp_path):
    sweep = nextclick.tune(dataset.path, tmp_path / "m", model="gru", settings=SLOW_START, workers=2, minutes=1e-6)
    assert sweep.defaults.state == "complete"
    assert len(sweep.trials) == sweep.at_once
    assert nextclick.load(tmp_path / "m").card.workers == 2
    eventually(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])
