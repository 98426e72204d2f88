"""Real `ray job submit`. The tests share one cluster, and the last one kills its second node."""

import json

import pytest

import nextclick
from cluster.nodes import ADDRESS, API_TOKEN, SECOND_ADDRESS, finished, two_nodes
from nextclick.datasets.folder import Dataset
from nextclick.logs.synthetic import shop_log
from runtime.machine import wait_until
from support import prepare_in_process

MODEL = "--model stamp --set dim=16 --set negatives=128 --set learning_rate=0.01 --set warm_epochs=1"
TRAINING = [*MODEL.split(), "--set", "epochs=5", "--set", "patience=5", "--workers", 2]
PARTS = 12  # more than one node's CPUs read at once


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with two_nodes(tmp_path_factory.mktemp("cluster")) as cluster:
        assert "No module named 'nextclick'" in cluster.run(cluster.second, "-c", "import nextclick")[1]
        yield cluster


@pytest.fixture(scope="module")
def shared(cluster, tmp_path_factory):
    """A folder with a log, and a dataset and a model that two nodes have made of it."""
    folder = tmp_path_factory.mktemp("shared")
    shop_log(3000).to_csv(folder / "clicks.csv", index=False)
    (folder / "parts").mkdir()
    for number, part in shop_log(3000).groupby(lambda row: row % PARTS):
        part.to_csv(folder / f"parts/{number}.csv", index=False)
    status, output = cluster.job("prepare", folder / "parts", "--out", folder / "dataset")
    assert status == 0, output
    status, output = cluster.job("train", folder / "dataset", "--out", folder / "shop", *TRAINING)
    assert status == 0, output
    assert "workers: 2 on 2 nodes" in output
    return folder


def test_a_log_in_parts_is_prepared_on_two_nodes_as_it_is_on_one(shared, tmp_path):
    alone = prepare_in_process(shared / "parts", tmp_path / "dataset")
    together = Dataset.open(shared / "dataset")
    assert together.examples("train") == alone.examples("train") > 1000
    assert together.manifest.fingerprint == alone.manifest.fingerprint


def test_a_job_that_asks_for_too_many_workers_fails_and_does_not_wait(cluster, shared):
    status, output = cluster.job("train", shared / "dataset", "--out", shared / "crowded", "--workers", 3)
    assert status != 0
    assert "needs a GPU and a CPU for each worker, and this Ray has room for 2" in output
    assert "Traceback" not in output
    assert not (shared / "crowded").exists()


def test_a_folder_that_one_node_cannot_see_fails_the_job_before_it_starts(cluster, shared):
    status, output = cluster.job("prepare", shared / "clicks.csv", "--out", cluster.head.ray_files / "m")
    assert status != 0
    assert f"Node {SECOND_ADDRESS} cannot see" in output
    assert "Traceback" not in output


def test_trials_take_fractions_of_both_gpus(cluster, shared):
    options = [*MODEL.split(), "--set", "epochs=2", "--set", "min_steps=24", "--trials", 4, "--gpu-share", 0.5]
    status, output = cluster.job("tune", shared / "dataset", "--out", shared / "tuned", *options)
    assert status == 0, output
    assert "Failed" not in output
    assert "_actor_manager" not in output
    sweep = json.loads((shared / "tuned/tuning.json").read_text())
    assert sweep["at_once"] == 4
    assert {gpu for trial in sweep["trials"] for gpu in trial["gpus"]} == {f"{ADDRESS}/0", f"{SECOND_ADDRESS}/0"}
    assert nextclick.load(shared / "tuned").card.test.metrics["HR@20"] > 0.4


def test_a_service_outlives_its_job(cluster, shared):
    status, output = cluster.job("deploy", shared / "shop", "--host", "0.0.0.0")
    assert status == 0, output
    client = (
        "import httpx; print(httpx.post('http://127.0.0.1:8000/v1/recommend', json={'items': ['tent-01']}, "
        f"headers={{'Authorization': 'Bearer {API_TOKEN}'}}, timeout=60).text)"
    )
    answer = json.loads(cluster.run(cluster.head, "-c", client)[1])
    expected = nextclick.load(shared / "shop").recommend(["tent-01"])
    assert [item["item_id"] for item in answer["items"]] == [item for item, _ in expected]


def test_training_goes_on_when_a_node_is_killed(cluster, shared):
    job = cluster.submit("train", shared / "dataset", "--out", shared / "shaken", *TRAINING)
    wait_until(lambda: (shared / "shaken/.run/checkpoint.safetensors").exists() or job.poll() is not None)
    cluster.second.kill_all()
    status, output = finished(job)
    assert status == 0, output
    assert "going on from the last checkpoint" in output
    assert output.count("fit, epoch 1/5") == 1
    calm, shaken = (nextclick.load(shared / name).card for name in ("shop", "shaken"))
    assert (calm.workers, shaken.workers) == (2, 1)
    assert shaken.epochs[0].loss == pytest.approx(calm.epochs[0].loss)
    assert shaken.test.metrics["HR@20"] == pytest.approx(calm.test.metrics["HR@20"], abs=0.03)
