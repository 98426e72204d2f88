"""Starts that fail, and stops under load."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from ray import serve

from nextclick.errors import UserError
from nextclick.serving.server import running
from support import eventually, publish_small_model


# HAProxy serves 127.0.0.1, and Serve's Python proxy any other address.
@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
def test_a_stopping_server_answers_503_in_json_or_nothing(host, local_ray, tmp_path):
    answers, stop = Counter(), threading.Event()

    def ask(url):
        with httpx.Client(trust_env=False, timeout=60) as client:
            while not stop.wait(0.005):
                try:
                    response = client.post(f"{url}/v1/recommend", json={})
                    answers[response.status_code, response.headers["content-type"]] += 1
                except (httpx.NetworkError, httpx.RemoteProtocolError):
                    answers["no connection"] += 1

    publish_small_model(tmp_path)
    with ThreadPoolExecutor(1) as threads:
        try:
            with running(tmp_path, host=host, port=0) as url:
                asking = threads.submit(ask, url)
                eventually(lambda: answers)
            eventually(lambda: answers["no connection"])
        finally:
            stop.set()
    asking.result()
    assert set(answers) == {(200, "application/json"), (503, "application/json"), "no connection"}


def test_a_start_that_fails_gets_one_plain_message(local_ray, tmp_path, monkeypatch):
    @serve.deployment(max_constructor_retry_count=1)
    class Failing:
        def __init__(self):
            raise UserError("The model folder has gone.")

    publish_small_model(tmp_path)
    monkeypatch.setattr("nextclick.serving.server.bound", lambda *_: Failing.bind())
    with pytest.raises(UserError) as failure, running(tmp_path, port=0):
        pass
    assert str(failure.value) == "The server did not start: The model folder has gone."
    assert not serve.status().proxies
