"""The commands that wrap one function of the Python API each."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel
from typer import Argument, Option

import nextclick
from nextclick.cli.log_options import with_options
from nextclick.cli.output import print_comparison, print_evaluation, print_recommendations
from nextclick.datasets.options import SplitOptions
from nextclick.logs.options import LogOptions
from nextclick.training.recipes import setting_of
from nextclick_models.registry import DEFAULT_MODEL, MODELS

Logs = Annotated[list[Path], Argument(metavar="LOG...", help="Click logs: files, folders or globs.")]
LogsOrDataset = Annotated[list[Path], Argument(metavar="LOG...|DATASET", help="Click logs, or a prepared dataset.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder made by `nextclick train`.")]
TestLog = Annotated[Path | None, Option(help="A log to test on in place of the latest sessions; never learned from.")]
Address = Annotated[str | None, Option(help="A Ray cluster. Default: RAY_ADDRESS, or else a private local Ray.")]
Workers = Annotated[int, Option(help="Worker processes, each with one GPU where there are any.")]
Seed = Annotated[int, Option(help="Seeds every random choice.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@with_options(log=LogOptions, split=SplitOptions)
def prepare(
    logs: Logs,
    out: Annotated[Path, Option(help="The dataset folder to write.")],
    log: LogOptions,
    split: SplitOptions,
    test: TestLog = None,
    address: Address = None,
) -> None:
    """Turn logs into a dataset: sessions, split by time, as Parquet shards."""
    dataset = nextclick.prepare(logs, out, test=test, address=address, **_given(log, split))
    for step in dataset.manifest.steps:
        print(f"{step.name}: {step.dropped_rows:,} rows dropped, {step.remaining_rows:,} left")
    print(f"{dataset.describe()}\nWrote {out}")


@with_options(log=LogOptions, split=SplitOptions)
def train(
    logs: LogsOrDataset,
    out: Annotated[Path, Option(help="The model folder. One that exists gets a new version.")],
    log: LogOptions,
    split: SplitOptions,
    model: Annotated[str, Option(help=f"One of {', '.join(MODELS)}.")] = DEFAULT_MODEL,
    recipe: Annotated[str, Option(help="default, or paper for the authors' loss and settings.")] = "default",
    changes: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    test: TestLog = None,
    workers: Workers = 1,
    seed: Seed = 0,
    refit: Annotated[bool, Option(help="Take in the validation and test periods before publishing.")] = True,
    resume: Annotated[bool, Option("--resume", help="Go on from an interrupted run's last epoch.")] = False,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Train a model, measure it on the latest sessions, and publish it."""
    from nextclick.recommender.folder import REPORT

    trained = nextclick.train(
        logs,
        out,
        model=model,
        recipe=recipe,
        settings=dict(map(setting_of, changes or [])),
        test=test,
        workers=workers,
        seed=seed,
        refit=refit,
        resume=resume,
        address=address,
        **_given(log, split),
    )
    if as_json:
        print(trained.card.model_dump_json())
        return
    if trained.card.test:
        print_evaluation(trained.card.test)
    periods = ", ".join(trained.card.learned)
    print(f"Published {model} as version {trained.version} of {out}. It has learned from: {periods}.")
    if trained.card.test:
        print(f"Report: {out / REPORT}")


@with_options(log=LogOptions, split=SplitOptions)
def compare(
    logs: LogsOrDataset,
    models: Annotated[str, Option(help="With commas, each as NAME, NAME:paper or NAME:KEY=VALUE:KEY=VALUE.")],
    out: Annotated[Path, Option(help="The folder for the report, its JSON and the models.")],
    log: LogOptions,
    split: SplitOptions,
    test: TestLog = None,
    seed: Seed = 0,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Train several models on one split, and report how they differ."""
    from nextclick.recommender.folder import REPORT

    comparison = nextclick.compare(logs, models, out, test=test, seed=seed, address=address, **_given(log, split))
    if as_json:
        print(comparison.model_dump_json())
    else:
        print_comparison(comparison)
        print(f"Report: {out / REPORT}")


@with_options(log=LogOptions)
def evaluate(
    model: ModelFolder,
    logs: LogsOrDataset,
    log: LogOptions,
    k: Annotated[list[int] | None, Option("-k", help="A cut-off; give it again for more. Default: 10 and 20.")] = None,
    workers: Workers = 1,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on all sessions of a log, or on a dataset's test period."""
    evaluation = nextclick.evaluate(model, logs, k=k, workers=workers, address=address, **_given(log))
    if as_json:
        print(evaluation.model_dump_json())
    else:
        print_evaluation(evaluation)


def recommend(
    model: ModelFolder,
    items: Annotated[list[str] | None, Argument(metavar="ITEM...", help="The session's clicks, oldest first.")] = None,
    k: Annotated[int, Option("-k", help="How many items.")] = 20,
    user_id: Annotated[str | None, Option(help="Whose session it is.")] = None,
    exclude_seen: Annotated[bool, Option("--exclude-seen", help="Leave out the session's own items.")] = False,
    exclude: Annotated[list[str] | None, Option(help="Leave out this item; give it again for more.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the items most likely to come next, with their scores."""
    recommender = nextclick.load(model)
    found = recommender.recommend(items or [], k, user_id=user_id, exclude_seen=exclude_seen, exclude=exclude or [])
    if as_json:
        said = {"model_version": recommender.version, "unknown_items": found.unknown_items, "fallback": found.fallback}
        print(json.dumps({"items": [item._asdict() for item in found], **said}))
        return
    if found.unknown_items:
        print(f"Not known to the model: {', '.join(found.unknown_items)}", file=sys.stderr)
    if found.fallback:
        print("The session has no known item, so these are the most popular ones.", file=sys.stderr)
    print_recommendations(found)


def serve(
    model: ModelFolder,
    host: Annotated[str, Option(help="Any but a loopback address needs NEXTCLICK_API_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    address: Address = None,
) -> None:
    """Answer POST /v1/recommend until Ctrl-C."""
    nextclick.serve(model, host=host, port=port, address=address)


def _given(*groups: BaseModel) -> dict[str, Any]:
    return {name: value for group in groups for name, value in group.model_dump(exclude_unset=True).items()}
