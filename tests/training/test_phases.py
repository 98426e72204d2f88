import subprocess
import sys
from itertools import repeat

import pytest
import torch

from nextclick.errors import UserError
from nextclick.training.loop import Run, fit
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job, Training
from nextclick.training.recipes import resolve_settings
from nextclick_models.contract import Settings
from nextclick_models.pairs import unpack_pairs
from nextclick_models.popularity import Pop
from nextclick_models.registry import MODELS
from nextclick_models.training.spec import Loader, TrainSpec
from nextclick_models.training.trainer import Trainer
from nextclick_models.training.workers import WorkerGroup
from support import cycle_sessions, small_settings, train_in_process, write_dataset


@pytest.fixture
def dataset(tmp_path):
    """Validation and test each bring a pair of items that no earlier period has."""
    sessions = cycle_sessions(500)
    sessions[400:450:2], sessions[450::2] = [["v1", "v2"]] * 25, [["t1", "t2"]] * 25
    sessions[451::10] = [["v1", "v2"]] * 5
    return write_dataset(tmp_path / "data", sessions)


@pytest.mark.parametrize("name", ["sr-gnn", "two-stage"])
def test_the_published_model_has_seen_the_test_period_but_its_figure_has_not(dataset, tmp_path, name):
    model = train_in_process(dataset, tmp_path / "m", name, small_settings(name, warm_epochs=3))
    assert model.card.test.unknown_targets == 25
    assert list(model.card.learned) == ["train", "validation", "test"]
    assert [model.recommend([first], 1, exclude_seen=True)[0].item_id for first in ("v1", "t1")] == ["v2", "t2"]


def test_no_refit_learns_from_the_training_period_alone(dataset, tmp_path):
    model = train_in_process(dataset, tmp_path / "m", "s-pop", refit=False)
    assert model.card.test.unknown_targets == 30
    assert model.recommend(["v1", "t1"]).unknown_items == ["v1", "t1"]


def test_a_separate_test_log_is_never_learned_from(dataset, tmp_path):
    separate = type(dataset)(dataset.path, dataset.manifest.model_copy(update={"test_is_separate": True}))
    model = train_in_process(separate, tmp_path / "m", "s-pop")
    assert model.recommend(["v1", "t1"]).unknown_items == ["t1"]
    assert model.model.clicks[model.items.numbers["v1"]] == 25


@pytest.mark.parametrize("name", ["lessr", "sr-gnn", "gag", "mtd", "gcrnn", "narm", "stamp"])
def test_paper_recipes_learn(dataset, tmp_path, name):
    settings = resolve_settings(name, "paper", {"dim": 16, "epochs": 3, "learning_rate": 0.02, "min_steps": 24})
    model = train_in_process(dataset, tmp_path / "m", name, settings)
    assert model.recommend(["010", "011"], 1)[0].item_id == "012"
    if name == "lessr":
        assert model.model.item_embedding.weight.norm(dim=1).max() <= 1 + 1e-5


@pytest.mark.parametrize(
    ("name", "interrupted"),
    [
        ("lessr", "fit, epoch 2"),
        ("mtd", "fit, epoch 2"),
        ("dgcn-hn", "fit, epoch 2"),
        ("two-stage", "fit ranker, epoch 1"),
        ("two-stage", "refit on test"),
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(dataset, tmp_path, name, interrupted):
    def interrupt(progress):
        if progress.result and progress.activity.startswith(interrupted):
            raise KeyboardInterrupt

    settings = small_settings(name, min_steps=4)
    job = Job(dataset, name, settings, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(KeyboardInterrupt):
        Training(job, watcher=interrupt).complete()
    reports = []
    resumed, whole = Training(job, watcher=reports.append), Training(Job(dataset, name, settings))
    assert resumed.complete().test == whole.complete().test
    assert not any(report.activity.startswith("fit, epoch 1/") for report in reports)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_another_seed_gives_another_model(dataset, tmp_path):
    settings = small_settings("two-stage", epochs=1, min_steps=2, ranker_epochs=0)
    first, second = (train_in_process(dataset, tmp_path / "m", "two-stage", settings, seed=seed) for seed in (1, 2))
    assert not torch.equal(first.model.item_embedding.weight, second.model.item_embedding.weight)


@pytest.mark.parametrize("name", [name for name in MODELS if "pop" not in name])
@pytest.mark.parametrize("session", [["a", "b"], ["a", "a", "a"]])
def test_a_tiny_log_trains(tmp_path, name, session):
    model = train_in_process(write_dataset(tmp_path / "data", [session] * 10), tmp_path / "m", name, {})
    assert model.recommend(["a"], exclude_seen=session[1] != "a", scenario="next-click")[0].item_id == session[1]
    if name in ("lessr", "two-stage"):
        assert model.recommend(["a"], scenario="next-click")[0].item_id == session[1]


def test_gag_tells_users_apart_and_answers_strangers(tmp_path):
    users = ["ann", "bob"] * 150
    dataset = write_dataset(tmp_path / "data", [["door", f"{user}'s"] for user in users], users)
    model = train_in_process(dataset, tmp_path / "m", "gag")
    assert [model.recommend(["door"], 1, user_id=user)[0].item_id for user in users[:2]] == ["ann's", "bob's"]
    assert model.recommend(["door"], user_id="stranger") == model.recommend(["door"])
    blind = small_settings("gag", user_in_graph=False, user_in_readout=False)
    model = train_in_process(dataset, tmp_path / "m", "gag", blind)
    assert model.recommend(["door"], user_id="ann") == model.recommend(["door"], user_id="bob")


def test_mtds_graph_has_the_training_periods_transitions_alone(dataset):
    training = Training(Job(dataset, "mtd", small_settings("mtd", epochs=1), JobOptions(refit=False)))
    training.complete()
    ids = dataset.item_ids().to_pylist()
    edges = {(int(ids[a]), int(ids[b])) for a, b in map(unpack_pairs, training.model.edges.tolist())}
    assert edges == {(n, (n + step) % 60) for n in range(60) for step in (-1, 0, 1)}


class Climber(Trainer):
    """Its one weight rises by one each step."""

    def __init__(self, factor=-1.0):
        module = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(module.weight)
        super().__init__(module, torch.optim.SGD(module.named_parameters(), 1.0), WorkerGroup())
        self.factor = factor

    def loss(self, batch):
        return self.factor * self.module.weight.sum()


def one_step_epochs(trainer, scores):
    epochs = [1] * len(scores)
    return TrainSpec(trainer, Loader(epochs, epochs, lambda _: repeat({})), "constant", validate=iter(scores).__next__)


def test_training_stops_early_and_keeps_the_best_epoch():
    run, trainer = Run(Pop(Settings())), Climber()
    fit(run, one_step_epochs(trainer, [0.1, 0.05, 0.3, 0.2, 0.25, 0.9]), "fit")
    assert len(run.state.record.epochs) == 5
    assert trainer.module.weight.item() == 3


def test_divergence_is_an_error():
    with pytest.raises(UserError, match="diverged in fit, epoch 1"):
        fit(Run(Pop(Settings())), one_step_epochs(Climber(torch.nan), [0.1]), "fit")


@pytest.mark.parametrize(
    ("model", "recipe", "changes", "message"),
    [
        ("lesser", "default", {}, "no model 'lesser'.*lessr"),
        ("pop", "paper", {}, "no paper recipe"),
        ("lessr", "best", {}, "no recipe 'best'"),
        ("lessr", "default", {"dims": 3}, "no setting 'dims'.*dim"),
        ("lessr", "default", {"layers": "EXE"}, "layers"),
        ("lessr", "default", {"learning_rate": "nan"}, "learning_rate"),
        ("lessr", "paper", {"loss": "sampled"}, "item_learning_rate"),
    ],
)
def test_bad_settings_are_named(model, recipe, changes, message):
    with pytest.raises(UserError, match=message):
        resolve_settings(model, recipe, changes)


def test_training_and_loading_need_no_ray(dataset, tmp_path):
    program = f"""
import sys, pathlib
sys.modules["ray"] = None
import nextclick
from nextclick.training.phases import Dataset, Job, Training
training = Training(Job(Dataset.open(pathlib.Path({str(dataset.path)!r})), "two-stage", {small_settings("two-stage")}))
training.publish(pathlib.Path("m"), training.complete())
print(nextclick.load("m").recommend(["010"], 1)[0].item_id)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "011\n"
