"""Each model's rates of training, evaluating and answering. It trains for seconds: these rates need no good weights."""

import re
import time
from collections.abc import Callable
from functools import cache
from itertools import cycle
from pathlib import Path

import httpx
import pandas as pd

import nextclick
from latency import call_milliseconds, split_prefixes
from load import flat_out, request, steady
from measure import total_pss
from nextclick.datasets.folder import Dataset
from nextclick.evaluation.protocol import CUTOFFS, NextClickSet
from nextclick.recommender.card import ModelCard
from nextclick.serving.server import running
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job, Training
from nextclick_models.contract import Size
from nextclick_models.registry import MODELS
from nextclick_models.sessions import Sessions
from peer import run_recbole
from runs import row
from steps import matrix_limit, operations_each, rate_of, stepper

SECONDS = 1.5
EVALUATED = 2048
PEERS = {"narm": "NARM", "stamp": "STAMP", "gru": "GRU4Rec"}  # SR-GNN stands in for the models that RecBole lacks


def write_split(dataset: Dataset, folder: Path) -> None:
    """The same sessions, for RecBole and for requests."""
    for name in "train", "test":
        sessions = Sessions.join([dataset.sessions(shard) for shard in dataset.manifest.periods[name].shards])
        owners = pd.RangeIndex(len(sessions)).repeat(sessions.lengths)
        items = dataset.item_ids().take(sessions.items).to_pandas()
        pd.DataFrame({"session_id": owners, "item_id": items}).to_parquet(folder / f"{name}.parquet")


def models(log: Path, scratch: Path, only: re.Pattern) -> None:
    dataset, folder = nextclick.prepare(log, scratch / "dataset"), scratch / "model"
    write_split(dataset, scratch)
    prefixes, limit, rows = split_prefixes(scratch), matrix_limit(), {}
    peer = cache(lambda name: run_recbole(scratch, "--model", name, "--steps", 5))

    def time_model(name: str) -> None:
        training = Training(Job(dataset, name, {}, JobOptions(refit=False)))
        training.count("train")
        step, model = stepper(training), training.model
        theirs = peer(PEERS.get(name, "SRGNN")) if step else {}

        def rates(work: Callable[[], float], figure: str) -> list[str]:
            rate = rate_of(work, SECONDS)
            if not step:
                return [f"{rate:,.0f}", "", ""]
            return [f"{rate:,.0f}", f"{rate / theirs[figure]:.1f}", f"{rate * operations_each(work) / limit:.0%}"]

        cells = rates(step, "train_examples_per_second") if step else [""] * 3
        model.eval().reindex()
        known = dataset.manifest.periods["train"]
        examples = NextClickSet.within(Size(known.items, known.users), dataset, "test", EVALUATED)
        cells += rates(lambda: examples.score(model, CUTOFFS).examples, "evaluation_examples_per_second")
        version = training.publish(folder, ModelCard(model=name, settings=model.settings.model_dump()), force=True)
        call = call_milliseconds(nextclick.load(folder), prefixes[:200])
        rows[version] = [
            f"`{name}`",
            *cells,
            f"{call:.2f}",
            f"{theirs['prediction_milliseconds'] / call:.1f}" if step else "",
        ]

    for name in filter(only.search, MODELS):
        time_model(name)
    requests = cycle([request("/v1/recommend", {"items": prefix[-50:]}) for prefix in prefixes])
    print(f"The matrix-multiply limit is {limit / 1e9:.0f} GFLOPS.\n")
    row(
        "Model",
        "Trained a second",
        "Times RecBole",
        "Of the limit",
        "Evaluated a second",
        "Times RecBole",
        "Of the limit",
        "One call, ms",
        "Times RecBole",
        "HTTP a second",
        "p90 at 1,000 a second, ms",
        "Server's GB",
    )
    with running(folder, port=0) as url:
        for version, cells in rows.items():
            nextclick.rollback(folder, version)
            while httpx.get(f"{url}/v1/status", trust_env=False, timeout=60).json()["model_version"] != version:
                time.sleep(0.1)
            served, even = flat_out(url, requests, SECONDS), steady(url, requests, SECONDS, 1000)
            row(*cells, f"{served.rate:,.0f}", even.milliseconds(90), f"{total_pss() / 1e9:.1f}")
