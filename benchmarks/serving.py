"""`nextclick serve` under load, with diginetica's test prefixes as requests. Use a quiet machine."""

import argparse
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from ray import serve
from starlette.requests import Request
from starlette.responses import Response

import nextclick
from latency import split_prefixes
from load import flat_out, request, steady
from measure import total_pss
from nextclick.recommender.folder import publish
from nextclick.recommender.scenarios.names import SCENARIOS
from nextclick.recommender.versions import read_card, read_current, version_folder
from nextclick.runtime.session import ray_session
from nextclick.serving.access import TOKEN_VARIABLE, choose_endpoint
from nextclick.serving.server import running
from nextclick.serving.startup import LOGGING, run_application, start_serve
from runs import row, split_folder

SECONDS = 5
TURNS, TURN_SECONDS = 10, 3
PREFIXES = split_prefixes(split_folder("diginetica"))
STATELESS = [request("/v1/recommend", {"items": prefix}) for prefix in PREFIXES]


@contextmanager
def doing_nothing() -> Iterator[str]:
    async def answer(incoming: Request) -> Response:
        await incoming.body()
        return Response(b"{}", media_type="application/json")

    start_serve(endpoint := choose_endpoint("127.0.0.1", 0, None))
    try:
        run_application(serve.deployment(answer, max_ongoing_requests=256, logging_config=LOGGING).bind(), endpoint)
        yield endpoint.url
    finally:
        serve.shutdown()


@contextmanager
def copy_of(model: Path) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        yield shutil.copytree(model, Path(scratch, "model"))


@contextmanager
def meanwhile(action: Callable[[], object], every: float) -> Iterator[list]:
    stop, results = threading.Event(), []

    def repeat() -> None:
        while not stop.wait(every):
            results.append(action())

    with ThreadPoolExecutor(1) as threads:
        repeating = threads.submit(repeat)
        try:
            yield results
        finally:
            stop.set()
    repeating.result()


def clicks() -> Iterator[dict]:
    for number, prefix in zip(count(), cycle(PREFIXES)):
        yield from (
            {"session_id": str(number), "item_id": item, "event_id": f"{number}/{n}"} for n, item in enumerate(prefix)
        )


def post(url: str, events: Iterator[dict], total: int) -> None:
    for start in range(0, total, 1000):
        body = {"events": list(islice(events, min(1000, total - start)))}
        httpx.post(f"{url}/v1/events", json=body, trust_env=False, timeout=60).raise_for_status()


def status(url: str) -> dict:
    return httpx.get(f"{url}/v1/status", trust_env=False, timeout=60).json()


def throughput(models: list[Path]) -> None:
    def report(name: str, url: str, requests: list[bytes]) -> float:
        flat_out(url, cycle(requests), 1)
        most = flat_out(url, cycle(requests), SECONDS)
        even = steady(url, cycle(requests), SECONDS, 1000)
        share = f"{most.rate / (bare or most.rate):.0%}"
        row(name, f"{most.rate:,.0f}", share, even.milliseconds(50, 90, 99), most.failures + even.failures)
        return most.rate

    row("Server", "Requests a second", "Of the bare endpoint", "At 1,000 a second: p50 / p90 / p99, ms", "Failures")
    bare = None
    with doing_nothing() as url:
        bare = report("An endpoint that does nothing", url, STATELESS)
    for model in models:
        with running(model, port=0) as url:
            report(name := f"`{status(url)['model']}`", url, STATELESS)
            if model == models[0]:
                post(url, clicks(), sum(map(len, PREFIXES)))
                by_id = [request("/v1/recommend", {"session_id": str(number)}) for number in range(len(PREFIXES))]
                report(f"{name}, by `session_id`", url, by_id)
        if model == models[0]:
            with running(model, port=0, replicas=2) as url:
                report(f"{name}, two replicas", url, STATELESS)


def soak(model: Path, minutes: float) -> None:
    """A new version, with the same weights, every 15 seconds."""
    version = read_current(model).version
    card = read_card(model, version)
    files = {name: (version_folder(model, version) / name).read_bytes() for name in card.checksums}
    with copy_of(model) as folder, running(folder, port=0) as url:
        with (
            meanwhile(lambda: publish(folder, card, files), 15) as swaps,
            meanwhile(lambda: total_pss(with_this_process=False) / 1e9, 6 * minutes - 0.5) as memory,
        ):
            result = steady(url, cycle(STATELESS), 60 * minutes, 1000)
        time.sleep(3)
        assert status(url)["model_version"] == swaps[-1]
    row("Requests", "Swaps", "Failures", "p50 / p90 / p99, ms", "GB after each tenth")
    sizes = ", ".join(f"{size:.2f}" for size in memory)
    row(f"{result.statuses.total():,}", len(swaps), result.failures, result.milliseconds(50, 90, 99), sizes)


def online(model: Path) -> None:
    def until(condition: Callable[[], object]) -> float:
        start = time.perf_counter()
        while not condition():
            time.sleep(0.2)
        return time.perf_counter() - start

    def recommends_the_new_item() -> bool:
        answer = httpx.post(f"{url}/v1/recommend", json={"items": [known]}, trust_env=False, timeout=60).json()
        return "never seen" in [item["item_id"] for item in answer["items"]]

    with copy_of(model) as folder, running(folder, port=0, online=True) as url:
        known, events = nextclick.load(folder).recommend([])[0].item_id, clicks()
        post(url, ({"session_id": f"s{n}", "item_id": item} for n in range(36) for item in (known, "never seen")), 72)
        row(
            "A new item, clicked in 36 sessions after the most popular one, is recommended",
            f"{until(recommends_the_new_item):.0f} s",
        )

        batches = iter([request("/v1/events", {"events": list(islice(events, 50))}) for _ in range(12_000)])
        result = flat_out(url, batches, 4, connections=8)
        row("Durable events a second, in batches of 50", f"{50 * result.rate:,.0f}; {result.failures} failures")
        result, after = steady(url, cycle(STATELESS), 4 * SECONDS, 300), status(url)
        assert after["events_learned"] < after["events_stored"], "the learner ran out of work"
        row(
            "At 300 a second while an update trains: p50 / p90 / p99",
            f"{result.milliseconds(50, 90, 99)} ms; {result.failures} failures",
        )


def logging(model: Path) -> None:
    """Logged requests and previews, which are not logged, take short turns on one server, so that drift cancels.

    There are five lists for each session, and all sessions are in an experiment. Nearly all get the model.
    """

    def requests(in_session: bool, preview: bool) -> Iterator[bytes]:
        for number, prefix in zip(count(), cycle(PREFIXES)):
            session = (number // 1000 * 200 + number % 200) * 2654435761 % 2**32
            who = {"session_id": f"{session:x}"} if in_session else {}
            yield request("/v1/recommend", {"items": prefix, "preview": preview, **who})

    row("Request", "Previews a second", "Logged", "Cost, ± its standard error", "Lists logged", "Dropped")
    with copy_of(model) as folder, running(folder, port=0, online=True, holdout_share=0.001) as url:
        time.sleep(3 * SECONDS)  # the learner loads its model
        for kind, in_session in [("Plain", False), ("In a session", True)]:
            previews, logged = requests(in_session, True), requests(in_session, False)
            rates = []
            for _ in range(TURNS):
                rates.append([flat_out(url, stream, TURN_SECONDS).rate for stream in (previews, logged)])
                time.sleep(1)  # the last lists are stored, which must not count against the previews
            without, with_log = np.array(rates).T
            costs = 1 - with_log / without
            results = httpx.get(f"{url}/v1/results", trust_env=False, timeout=60).json()
            lists = sum(arm["lists"] for arm in results["arms"])
            cost = f"{costs.mean():.1%} ± {costs.std(ddof=1) / TURNS**0.5:.1%}"
            row(kind, f"{without.mean():,.0f}", f"{with_log.mean():,.0f}", cost, f"{lists:,}", results["dropped_lists"])


def requests_of_each_kind(model: Path) -> None:
    """What scenarios, rules and the public key cost, beside the plain request."""
    os.environ[TOKEN_VARIABLE] = token = secrets.token_hex(32)
    backend = {"Authorization": f"Bearer {token}"}
    browser = {"Authorization": "Bearer shop-web", "Origin": "https://shop.example"}
    some = [prefix[0] for prefix in PREFIXES[:100]]
    rules = {"where": {"item_id": {"not": some}}, "pin": some[:1], "fields": ["title"]}
    kinds = {
        "Plain": ({}, backend),
        **{f"`{scenario}`": ({"scenario": scenario}, backend) for scenario in SCENARIOS[1:]},
        "`where`, a pin and a field": (rules, backend),
        "`why`": ({"why": True}, backend),
        "From a browser, with the public key": ({}, browser),
    }
    row("Request", "Requests a second", "Failures")
    with running(model, port=0, allow_origin=browser["Origin"], public_key="shop-web", public_rate=1e6) as url:
        for name, (body, headers) in kinds.items():
            stream = cycle([request("/v1/recommend", {"items": own[-100:], **body}, headers) for own in PREFIXES])
            flat_out(url, stream, 1)
            result = flat_out(url, stream, SECONDS)
            row(name, f"{result.rate:,.0f}", result.failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["throughput", "soak", "online", "logging", "requests"])
    parser.add_argument(
        "models", type=Path, nargs="+", help="models of diginetica; all but the first are for throughput"
    )
    parser.add_argument("--minutes", type=float, default=10, help="of the soak")
    arguments = parser.parse_args()
    with ray_session(for_serving=True):
        match arguments.what:
            case "throughput":
                throughput(arguments.models)
            case "soak":
                soak(arguments.models[0], arguments.minutes)
            case "logging":
                logging(arguments.models[0])
            case "requests":
                requests_of_each_kind(arguments.models[0])
            case _:
                online(arguments.models[0])
