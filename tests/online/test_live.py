"""`nextclick serve --online`, as a process of its own. NEXTCLICK_KILLS sets the number of kills."""

import os
import random
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from tempfile import TemporaryDirectory

import httpx
import pandas as pd
import psutil
import pytest

import nextclick
from nextclick.online.update import State
from nextclick.recommender.versions import read_current
from support import cycle_sessions, eventually, kill_one, publish_small_model

VICTIMS = ["LearningActor", "ServeReplica", "everything", "EventLog", "Supervisor"]


class Server:
    def __init__(self, model, ray_files):
        self.model, self.ray_files, self.client = model, ray_files, httpx.Client(trust_env=False, timeout=60)
        self.start()

    def start(self):
        command = [
            sys.executable,
            "-m",
            "nextclick",
            "serve",
            self.model,
            "--port=0",
            "--online",
            "--update-seconds=.2",
        ]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, env=variables | {"RAY_TMPDIR": self.ray_files})
        self.client.base_url = self.process.stdout.readline().decode().strip()

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self):
        if self.process.poll() is None:
            for process in [*self.processes(), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.communicate()

    def post(self, events):
        return self.client.post("/v1/events", json={"events": events})

    def status(self):
        with suppress(httpx.HTTPError):
            return self.client.get("/v1/status").raise_for_status().json()
        return {}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tmp_path_factory.mktemp("live")
    publish_small_model(model, "two-stage")
    with TemporaryDirectory(prefix="", dir="/tmp") as ray_files:
        server = Server(model, ray_files)
        yield server
        server.kill()


def test_a_new_item_is_recommended_without_a_restart_and_the_page_shows_live_accuracy(server, page):
    events = [
        {"session_id": f"n{n}", "item_id": item, "event_id": f"n{n}{item}"}
        for n in range(36)
        for item in ("010", "new")
    ]
    assert server.post(events).json() == {"accepted": 72, "duplicates": 0}
    assert server.post(events[:5]).json() == {"accepted": 0, "duplicates": 5}
    eventually(lambda: '"new"' in server.client.post("/v1/recommend", json={"items": ["010"], "k": 3}).text)
    assert server.status().items() >= {"events_stored": 72, "events_learned": 72, "model_version": 2}.items()
    assert "nextclick_live_hit_rate 0.0" in server.client.get("/metrics").text
    page.goto(str(server.client.base_url))
    page.get_by_text("72 of 72 events learned · live HR@20 0.0% on the latest 36 clicks").wait_for()


@pytest.mark.skipif(not psutil.LINUX, reason="needs prlimit")
def test_a_log_that_cannot_grow_is_a_503_and_not_an_acknowledgement(server):
    (writer,) = (process for process in server.processes() if "ray::EventLog" in "".join(process.cmdline()))
    events = [{"session_id": "full", "item_id": "001", "event_id": "full"}]
    writer.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    refused = server.post(events)
    writer.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert (refused.status_code, "nothing was stored" in refused.json()["error"]) == (503, True)
    assert server.client.post("/v1/recommend", json={"session_id": "full"}).json()["fallback"]
    assert server.post(events).json() == {"accepted": 1, "duplicates": 0}
    eventually(lambda: server.status()["events_learned"] == 73)


def test_kills_lose_no_acknowledged_event_and_consume_none_twice(server, tmp_path):
    def learned():
        current = read_current(server.model)
        state = State.open(server.model, current.version, server.model / "online" / current.learning.reservoir)
        return int(state.recommender.model.clicks.sum()), state.reservoir.seen

    def keep_posting():
        for number, session in enumerate(cycle(cycle_sessions(500, seed=9))):
            events = [{"session_id": number, "item_id": item, "event_id": f"{number}/{item}"} for item in session]
            for part in events[:1], events[1:]:
                eventually(lambda part=part: acknowledged(part), 300)
            sent.append([event["event_id"] for event in events])
            if stop.wait(0.02):
                return

    def acknowledged(events):
        with suppress(httpx.HTTPError):
            return server.post(events).status_code == 200

    sent, stop, moments, (clicks, examples) = [], threading.Event(), random.Random(0), learned()
    with ThreadPoolExecutor(1) as threads:
        posting = threads.submit(keep_posting)
        try:
            for victim in islice(cycle(VICTIMS), int(os.environ.get("NEXTCLICK_KILLS", 5))):
                updates = read_current(server.model).learning.updates
                eventually(lambda updates=updates: read_current(server.model).learning.updates > updates)
                time.sleep(moments.random())
                if victim == "everything":
                    server.kill()
                    server.start()
                else:
                    eventually(lambda victim=victim: kill_one(f"ray::{victim}", server.process.pid))
        finally:
            stop.set()
    posting.result()
    ids = [event for session in sent for event in session]
    eventually(lambda: server.status().get("events_learned") == 73 + len(ids))
    assert server.status().items() >= {"events_stored": 73 + len(ids), "rejected_updates": 0}.items()
    assert learned() == (clicks + len(ids), examples + len(ids) - len(sent))
    nextclick.export_events(server.model, tmp_path / "events.parquet")
    assert pd.read_parquet(tmp_path / "events.parquet").event_id.tolist()[73:] == ids
    inspected = subprocess.check_output(
        [sys.executable, "-m", "nextclick", "inspect", tmp_path / "events.parquet"], text=True
    )
    assert f"Sessions     {37 + len(sent):,}," in inspected


def test_sigterm_lets_a_request_in_flight_finish(server):
    body, url = b'{"events": [{"session_id": "last", "item_id": "001"}]}', server.client.base_url
    with socket.create_connection((url.host, url.port), 60) as connection:
        connection.sendall(
            b"POST /v1/events HTTP/1.1\r\nHost: shop\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body[:9])
        )
        time.sleep(0.5)
        server.process.send_signal(signal.SIGTERM)
        time.sleep(3)
        connection.sendall(body[9:])
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert server.process.wait(60) == 0
