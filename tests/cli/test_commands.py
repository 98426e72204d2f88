"""The commands, on one shared Ray."""

import importlib.metadata
import json
import subprocess
import sys

import pandas as pd
import pytest

import nextclick
from nextclick.cli.main import main
from nextclick.logs.synthetic import shop_log
from support import publish_small_model


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nextclick", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "clicks.csv"
    shop_log(3000).to_csv(path, index=False)
    return path


def test_prepare_train_evaluate_and_recommend(local_ray, run, log, tmp_path):
    dataset, model = tmp_path / "dataset", tmp_path / "model"
    status, out, _ = run("prepare", log, "--out", dataset)
    assert status == 0
    assert "Used " in out

    status, out, err = run("train", dataset, "--out", model, "--no-refit", "--set", "dim=32", "--json")
    card = json.loads(out)
    assert (status, card["model"], card["workers"], card["settings"]["dim"]) == (0, "two-stage", 1, 32)
    assert "fit ranker, epoch 1" in err
    assert card["test"]["metrics"]["HR@20"] > 0.75
    assert sorted(path.name for path in model.iterdir()) == ["current.json", "report.html", "versions"]
    assert "Your model is <b>two-stage</b>" in (model / "report.html").read_text()

    one, two = (json.loads(run("evaluate", model, dataset, "--json", "--workers", n)[1]) for n in (1, 2))
    assert one == two == card["test"]
    status, out, _ = run("evaluate", model, log, "-k", 3, "-k", 10_000)
    assert status == 0
    for scenario, text in zip(["product", "next-click"], out.split("\n\n"), strict=True):
        assert text.startswith(f"Scenario {scenario}")
        assert [line.split()[0] for line in text.splitlines()[1:5]] == ["k", "3", "10000", "Protocol:"]
    assert json.loads(run("evaluate", model, dataset, "--json", "--scenario", "product")[1]) == one["product"]

    status, out, err = run("recommend", model, "tent-01", "nothing", "-k", 3, "--exclude-seen")
    expected = nextclick.load(model).recommend(["tent-01"], 3, exclude_seen=True)
    assert [line.split("\t")[0] for line in out.splitlines()] == [item for item, _ in expected]
    assert expected[0].item_id == "sleeping-bag-01"
    assert "Not known to the model: nothing" in err


def test_a_catalogue_is_stored_with_the_model(training_here, run, log, tmp_path):
    clicks = pd.read_csv(log)
    products = pd.DataFrame({"sku": [*clicks["item_id"].unique(), "never-clicked"], "title": "A product"})
    products.to_csv(tmp_path / "products.csv", index=False)
    nextclick.train(clicks, tmp_path / "frames", model="pop", catalogue=products, progress=False)
    assert run("prepare", log, "--out", tmp_path / "with", "--catalogue", tmp_path / "products.csv")[0] == 0
    assert run("prepare", log, "--out", tmp_path / "without")[0] == 0
    assert run("train", tmp_path / "with", "--out", tmp_path / "early", "--model", "pop")[0] == 0
    options = "--out", tmp_path / "late", "--model", "pop", "--catalogue", tmp_path / "products.csv"
    status, _, err = run("train", tmp_path / "without", *options)
    assert status == 0
    for name in "frames", "early", "late":
        items = nextclick.load(tmp_path / name).item_table
        assert (len(items), set(items["title"].to_pylist())) == (len(products), {"A product"})
    for said in err, (tmp_path / "late/report.html").read_text():
        assert "products.csv" in said


def test_a_clearly_worse_version_is_held_back_unless_forced(training_here, run, log, tmp_path):
    model, truncated = tmp_path / "m", tmp_path / "truncated.csv"
    pd.read_csv(log).head(120).to_csv(truncated, index=False)
    assert run("train", log, "--out", model, "--model", "s-pop")[0] == 0
    report = (model / "report.html").read_bytes()

    command = "train", truncated, "--out", model, "--model", "gru", "--set", "epochs=1", "--set", "min_steps=1"
    status, out, err = run(*command)
    assert (status, out) == (2, "")
    assert "was not made current: it knows" in err
    assert "--force" in err
    assert (nextclick.load(model).version, (model / "report.html").read_bytes()) == (1, report)
    assert not (model / ".run").exists()
    first, second = run("versions", model)[1].splitlines()
    assert f"on {nextclick.load(model).card.test.examples:,} examples" in first
    assert ("held back" in first, "held back: it knows" in second) == (False, True)

    assert run(*command, "--force")[0] == 0
    assert nextclick.load(model).version == 3
    assert (model / "report.html").read_bytes() != report


def test_s_pop_reproduces_its_published_figure(local_ray, real_data, tmp_path):
    split = real_data / "diginetica"
    model = nextclick.train(split / "train.parquet", tmp_path, model="s-pop", test=split / "test.parquet")
    assert model.card.test.examples == 60_858
    assert model.card.test.metrics["HR@20"] == pytest.approx(0.211, abs=0.001)
    assert model.card.test.metrics["MRR@20"] == pytest.approx(0.137, abs=0.001)
    assert nextclick.evaluate(tmp_path, split / "test.parquet") == model.card.test


def test_versions_and_rollback(run, tmp_path):
    publish_small_model(tmp_path, "s-pop")
    publish_small_model(tmp_path, "pop")
    assert "Version 1 of" in run("rollback", tmp_path)[1]
    first, second = run("versions", tmp_path)[1].splitlines()
    assert (first[:3], second[:3], "s-pop  trained, product HR@20" in first) == ("* 1", "  2", True)
    assert json.loads(run("versions", tmp_path, "--json")[1])["current"] == 1


def test_recommend_says_when_it_falls_back(run, tmp_path):
    publish_small_model(tmp_path)
    assert "most popular" in run("recommend", tmp_path)[2]
    answer = json.loads(run("recommend", tmp_path, "7", "-k", 2, "--json")[1])
    assert (answer["fallback"], answer["unknown_items"], len(answer["items"])) == (True, ["7"], 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv --out m", "absent.csv"),
        ("train LOG --out m --model nope", "no model 'nope'"),
        ("train LOG --out m --set dim", "KEY=VALUE"),
        ("train LOG --out m --set dim=wide", "dim"),
        ("train LOG --out m --workers 0", "--workers: Input should be"),
        ("train LOG --out m --item-column sku", "sku"),
        ("train LOG --out m --catalogue absent.tsv", "absent.tsv"),
        ("train LOG --out m --catalogue-columns id=SKU", "Without --catalogue"),
        ("train LOG --out m --resume", "no interrupted run"),
        ("train LOG --out .", "not a model folder"),
        ("train LOG --out notes.txt", "not a model folder"),
        ("train LOG --out notes.txt/m", "Cannot write"),
        ("train LOG --out m --unordered", "two-stage needs sessions"),
        ("train LOG --out m --preset ebay", "diginetica"),
        ("train LOG --out m --test LOG --test-days 2", "--test-days has no effect"),
        ("compare LOG --models pop,nope --out m", "no model 'nope'"),
        ("compare LOG --models , --out m", "Name from 1"),
        ("compare LOG --models gru:dims=3 --out m", "no setting 'dims'"),
        ("compare LOG --models pop --out .", "not a comparison"),
        ("compare LOG --models pop --out notes.txt/m", "Cannot write"),
        ("train LOG --out gs://bucket/m", "starts with s3://"),
        ("tune LOG --out m --model pop", "no setting of pop to search"),
        ("train LOG --out runtime_resources/working_dir_files/_ray_pkg_1/m", "which Ray deletes"),
        ("tune LOG --out m --trials 0", "--trials: Input should be"),
        ("tune LOG --out m --minutes 0", "--minutes: Input should be"),
        ("tune LOG --out m --gpu-share 2", "--gpu-share: Input should be"),
        ("tune LOG --out m --space absent.yaml", "Cannot read the search space"),
        ("tune LOG --out m --resume", "no interrupted run"),
        ("deploy m --host 0.0.0.0", "NEXTCLICK_API_TOKEN"),
        ("evaluate m LOG", "not a model folder"),
        ("versions m", "not a model folder"),
        ("rollback m", "not a model folder"),
        ("export m --out e.parquet", "no event log"),
        ("serve m --update-seconds 5", "Without --online"),
        ("serve m --replicas 3 --max-replicas 2", "--max-replicas is below"),
        ("replay LOG --out m --model lightgcn", "lightgcn cannot learn online"),
        ("replay LOG --out m --strategies best", "Strategies are"),
        ("recommend m --sessions LOG", "--out FILE"),
        ("recommend m tent-01", "not a model folder"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(run, log, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    status, out, err = run(*(log if word == "LOG" else word for word in arguments.split()))
    assert (status, out) == (2, "")
    assert message in err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_more_workers_than_ray_has_is_an_error_and_not_a_hang(local_ray, run, log, tmp_path):
    status, _, err = run("train", log, "--out", tmp_path / "m", "--workers", 1000)
    assert status == 2
    assert "needs a CPU for each worker" in err
    assert not (tmp_path / "m").exists()


def test_version(run):
    assert run("--version")[:2] == (0, f"nextclick {importlib.metadata.version('nextclick')}\n")


def test_recommend_imports_no_ray(tmp_path):
    publish_small_model(tmp_path)
    program = "import sys; sys.modules.update(ray=None); from nextclick.cli.main import main; main()"
    assert subprocess.check_output(
        [sys.executable, "-c", program, "recommend", tmp_path, "007", "--scenario=next-click"]
    ).startswith(b"007")


def test_help_imports_neither_pytorch_nor_ray():
    program = "import sys; sys.modules.update(torch=None, ray=None); from nextclick.cli.main import main; main()"
    assert "--recipe" in subprocess.check_output([sys.executable, "-c", program, "train", "--help"], text=True)
