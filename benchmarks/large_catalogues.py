"""What a large catalogue costs: in accuracy beside the exact scan, for a call, and for a server."""

import argparse
import re
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

import nextclick
from generated import write_log
from nextclick.experiments.latency import median_milliseconds
from nextclick.items.table import ItemTable
from nextclick.recommender.card import ModelCard
from nextclick.recommender.folder import publish, version_files
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.vocabulary import Vocabulary
from nextclick_models.contract import Model, Profile, Size
from nextclick_models.index.scan import scan_table
from nextclick_models.index.subset import ItemSubset
from nextclick_models.index.table import Table
from nextclick_models.registry import MODELS, model_type
from nextclick_models.sessions import Sessions
from nextclick_models.vector_model import SearchSettings, VectorModel
from runs import row

SMALL, SERVED = 2000, 200_000
CALLS, TURNS = 300, 5
LEARNED_SESSIONS = 2000


@cache
def generated(items: int) -> list[list[int]]:
    """Sessions of four clicks for each item, and at most a million clicks."""
    with TemporaryDirectory() as scratch:
        log = pd.read_csv(write_log(Path(scratch, "log.csv"), min(max(4 * items, 50_000), 10**6), items))
    return [session[:50] for session in log.groupby("session_id", sort=False)["item_id"].agg(list)]


_INDEXED: dict[tuple, torch.nn.Module] = {}


def made_up(name: str, items: int) -> Recommender:
    """It has counted a generated log. Its vectors are alike within runs of 50 items, and are not trained."""
    torch.manual_seed(0)
    kind = model_type(name)
    model = kind(kind.settings_type().adapted(Profile(4 * items, items / 20))).eval()
    model.grow(Size(items))
    model.count(Sessions.of(generated(items)[:-LEARNED_SESSIONS]))
    if model.has_vectors:
        rows = model.item_embedding.weight
        torch.manual_seed(0)
        rows.normal_(0, 0.1).add_(0.1 * torch.randn(items // 50, rows.shape[1]).repeat_interleave(50, 0))
        model.item_embedding.squared_gradients += 1e-3
        key = items, rows.shape[1], model.eval().vectors[:50].sum().item()
        if key in _INDEXED and type(model).reindex is VectorModel.reindex:  # equal vectors have an equal index
            model.index = _INDEXED[key]
        else:
            model.reindex()
            _INDEXED[key] = model.index
    card = ModelCard(model=name, settings=model.settings.model_dump())
    return Recommender(model.eval(), Vocabulary(list(map(str, range(items)))), Vocabulary([]), card, 1)


def prefixes_for(items: int) -> list[list[str]]:
    return [list(map(str, session[:10])) for session in generated(items)[-CALLS:]]


def calls(names: list[str], items: int) -> None:
    """The two sizes take turns, so that a machine that drifts slows both."""

    def cases(name: str, size: int) -> Iterator[list[Callable[[], object]]]:
        model, prefixes = made_up(name, size), prefixes_for(size)
        asked = [(model, 20), (model, 200)]
        for in_stock in int(0.15 * size), size // 100, 30:
            stock = {"item_id": model.items.ids, "available": np.random.default_rng(0).permutation(size) < in_stock}
            asked.append((model.with_catalogue(ItemTable.from_fields(stock)), 20))
        for own, k in asked:
            own.recommend(prefixes[0], k)
            yield [partial(own.recommend, prefix, k) for prefix in prefixes]

    def in_turns(*sizes: list[Callable[[], object]]) -> np.ndarray:
        turns = [[median_milliseconds(own[turn::TURNS]) for own in sizes] for turn in range(TURNS)]
        return np.median(turns, axis=0)

    print(f"Milliseconds for a call with {SMALL:,} items, and with {items:,}.\n")
    row("Model", "k = 20", "k = 200", "15% in stock", "1% in stock", "30 in stock", "Greatest ratio")
    for name in names:
        small, large = np.transpose(list(map(in_turns, cases(name, SMALL), cases(name, items))))
        row(f"`{name}`", *map("{:.2f} / {:.2f}".format, small, large), f"{(large / small).max():.1f}")


def serving(names: list[str]) -> None:
    import httpx

    from load import flat_out, request, steady
    from nextclick.runtime.session import ray_session
    from nextclick.serving.server import running

    requests = cycle([request("/v1/recommend", {"items": prefix}) for prefix in prefixes_for(SERVED)])
    row("Model", "Requests a second", "At 1,000 a second: p50 / p90 / p99, ms", "Failures")
    with TemporaryDirectory() as scratch:
        folder, versions = Path(scratch, "model"), {}
        for name in names:
            own = made_up(name, SERVED)
            versions[name] = publish(folder, own.card, version_files(own.model, own.item_table, []))
        with ray_session(for_serving=True), running(folder, port=0) as url:
            for name, version in versions.items():
                nextclick.rollback(folder, version)
                while httpx.get(f"{url}/v1/status", trust_env=False, timeout=60).json()["model_version"] != version:
                    time.sleep(0.1)
                flat_out(url, requests, 1)
                most, even = flat_out(url, requests, 2), steady(url, requests, 4, 1000)
                row(f"`{name}`", f"{most.rate:,.0f}", even.milliseconds(50, 90, 99), most.failures + even.failures)


class Enlarged(VectorModel[SearchSettings]):
    """A trained model's vectors, and then randomly rotated copies of them: as crowded, but unrelated to them."""

    def __init__(self, trained: Model, items: int) -> None:
        super().__init__(SearchSettings(search="index"))
        torch.manual_seed(0)
        own, copies = trained.vectors, items // trained.item_count
        rotations = (torch.linalg.qr(torch.randn(own.shape[1], own.shape[1])).Q for _ in range(copies))
        self.table = Table(torch.cat([own, *(own @ rotation for rotation in rotations)])[:items])
        if trained.biases is not None:
            self.table = self.table._replace(biases=trained.biases.repeat(1 + copies)[:items])
        self.clicks = torch.zeros(items)
        self.eval().reindex()

    @property
    def vectors(self) -> torch.Tensor:
        return self.table.vectors

    @property
    def biases(self) -> torch.Tensor | None:
        return self.table.biases


def accuracy(recommender: Recommender, test: Path, items: int, examples: int) -> None:
    """By vectors alone, on sessions that the model has not learned. A filter always passes the targets."""
    sessions = pd.read_parquet(test).astype(str).groupby("session_id", sort=False)["item_id"].agg(list)
    prefixes, targets = Sessions.of([own for ids in sessions if (own := recommender.items.known(ids))]).examples()
    rows = np.sort(np.random.default_rng(0).permutation(len(targets))[:examples])
    trained, prefixes, targets = recommender.model, prefixes[rows], targets[rows]
    queries, started = trained.queries(prefixes), time.process_time()
    model = Enlarged(trained, max(items, trained.item_count))
    seconds = time.process_time() - started
    print(f"{model.item_count:,} items, indexed in {seconds:.0f} CPU-seconds; {len(targets):,} examples.\n")
    row("Items that pass", "HR@20 by the scan", "By the index", "Of the scan's lists found")
    for share in 1, 0.15, 0.01:
        passes = np.random.default_rng(0).random(model.item_count) < share
        passes[targets] = True
        among = ItemSubset.from_mask(passes)
        exact = among.items[scan_table(model.table.part(torch.from_numpy(among.items)), queries, 20, None).items]
        found = model.search(queries, 20, None if share == 1 else among).items
        rates = (f"{100 * (lists == targets[:, None]).any(1).mean():.2f}" for lists in (exact, found))
        row(f"{passes.mean():.0%}", *rates, f"{(exact[:, :, None] == found[:, None]).any(2).mean():.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["calls", "serving", "accuracy"])
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the models' names")
    parser.add_argument("--items", type=int, default=10**6, help="for calls and accuracy")
    parser.add_argument("--model", type=Path, help="for accuracy: a model folder")
    parser.add_argument("--test", type=Path, help="for accuracy: the test file of the split that it was trained on")
    parser.add_argument("--examples", type=int, default=10_000)
    arguments = parser.parse_args()
    chosen = list(filter(arguments.only.search, MODELS))
    match arguments.what:
        case "calls":
            calls(chosen, arguments.items)
        case "serving":
            serving([name for name in chosen if model_type(name).has_vectors])
        case _:
            accuracy(nextclick.load(arguments.model), arguments.test, arguments.items, arguments.examples)
