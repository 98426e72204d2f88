"""The commands, traced from start to end."""

import json
import signal
import sys
from pathlib import Path

import pytest

from nextclick.logs.synthetic import shop_log
from nextclick.recommender.folder import load
from runtime.machine import ADDRESS, Machine
from support import prepare_in_process, publish_small_model, train_in_process

NEXTCLICK = (sys.executable, "-m", "nextclick")
SESSION = ["007", "008"]
CLIENT = """
import sys, httpx
response = httpx.post(sys.argv[1] + "/v1/recommend", content=sys.argv[2], headers={"Authorization": sys.argv[3]},
                      trust_env=False, timeout=60)
print(response.text)
"""


def ask(machine: Machine, url: str, token: str = "none") -> dict:
    body = json.dumps({"items": SESSION})
    return json.loads(machine.output_of(sys.executable, "-c", CLIENT, url, body, f"Bearer {token}"))


def test_two_workers_train_as_well_as_one_and_keep_to_loopback(machine: Machine, tmp_path: Path) -> None:
    log, model = tmp_path / "clicks.csv", tmp_path / "model"
    shop_log(3000).to_csv(log, index=False)
    settings = {"dim": 16, "negatives": 128, "epochs": 5, "learning_rate": 0.01, "warm_epochs": 1, "min_steps": 24}
    settings["dropout"] = 0  # which each worker would draw by itself
    one = train_in_process(prepare_in_process(log, tmp_path / "data"), model, "stamp", settings)
    options = [*(f"--set={name}={value}" for name, value in settings.items()), "--model=stamp", "--workers=2"]
    training = machine.start(*NEXTCLICK, "train", log, "--out", model, *options, MPLCONFIGDIR=str(tmp_path / "fonts"))
    assert training.wait() == 0, training.stderr
    assert "workers: 2 on 1 node" in training.stderr
    two = load(model)
    assert (one.version, two.version) == (1, 2)
    assert one.card.test.metrics["HR@20"] > 0.6
    assert two.card.test.metrics["HR@20"] == pytest.approx(one.card.test.metrics["HR@20"], abs=0.04)
    assert [epoch.loss for epoch in two.card.epochs] == pytest.approx([e.loss for e in one.card.epochs], rel=0.05)
    training.assert_kept_to_loopback()
    machine.assert_nothing_left()


def test_a_private_and_a_public_server_share_a_machine(machine: Machine, tmp_path: Path) -> None:
    model = tmp_path / "model"
    publish_small_model(model)
    expected = [item.item_id for item in load(model).recommend(SESSION)]

    private = machine.start(*NEXTCLICK, "serve", model, "--port", "0", "--online")
    private_url = private.first_line()
    assert machine.public_ports() == []
    assert "haproxy" in {process.info["name"] for process in machine.processes()}

    public = machine.start(*NEXTCLICK, "serve", model, "--host", "0.0.0.0", "--port", "80", NEXTCLICK_API_TOKEN="key")
    assert public.first_line() == "http://127.0.0.1:80"
    assert 80 in machine.public_ports()
    for port in machine.public_ports():
        assert ask(machine, f"http://{ADDRESS}:{port}")["error"].startswith("Authorization")
    for answer in (ask(machine, private_url), ask(machine, f"http://{ADDRESS}:80", "key")):
        assert [item["item_id"] for item in answer["items"]] == expected

    private.signal(signal.SIGINT)
    public.signal(signal.SIGTERM)
    assert (private.wait(), private.stdout, private.stderr) == (0, f"{private_url}\n", "start the server ...\n")
    assert (public.wait(), public.stderr) == (0, private.stderr)
    private.assert_kept_to_loopback()
    machine.assert_nothing_left()
