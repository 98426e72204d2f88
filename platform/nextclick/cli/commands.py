"""The commands that make and measure models."""

from typing import Annotated

from typer import Option

import nextclick
from nextclick.cli.arguments import (
    Address,
    AsJson,
    Changes,
    Logs,
    LogsOrDataset,
    ModelFolder,
    ModelName,
    NewVersion,
    Recipe,
    Refit,
    Resume,
    Seed,
    TestLog,
    Workers,
    given,
)
from nextclick.cli.log_options import with_options
from nextclick.cli.output import print_comparison, print_evaluation, print_replay, print_sweep
from nextclick.datasets.options import SplitOptions
from nextclick.experiments.tuning.record import SWEEP_PAGE
from nextclick.logs.options import LogOptions
from nextclick.online.options import UpdateOptions
from nextclick.recommender.versions import REPORT
from nextclick.storage.paths import locate
from nextclick.training.recipes import setting_of
from nextclick_models.registry import DEFAULT_MODEL


@with_options(log=LogOptions, split=SplitOptions)
def prepare(
    logs: Logs,
    out: Annotated[str, Option(metavar="FOLDER", help="The dataset folder to write.")],
    log: LogOptions,
    split: SplitOptions,
    test: TestLog = None,
    address: Address = None,
) -> None:
    """Turn logs into a dataset: sessions, split by time, as Parquet shards."""
    dataset = nextclick.prepare(logs, out, test=test, address=address, **given(log, split))
    for step in dataset.manifest.steps:
        print(f"{step.name}: {step.dropped_rows:,} rows dropped, {step.remaining_rows:,} left")
    print(f"{dataset.describe()}\nWrote {out}")


@with_options(log=LogOptions, split=SplitOptions)
def train(
    logs: LogsOrDataset,
    out: NewVersion,
    log: LogOptions,
    split: SplitOptions,
    model: ModelName = DEFAULT_MODEL,
    recipe: Recipe = "default",
    changes: Changes = None,
    test: TestLog = None,
    workers: Workers = 1,
    seed: Seed = 0,
    refit: Refit = True,
    resume: Resume = False,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Train a model, measure it on the latest sessions, and publish it."""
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
        **given(log, split),
    )
    if as_json:
        print(trained.card.model_dump_json())
        return
    if trained.card.test:
        print_evaluation(trained.card.test)
    periods = ", ".join(trained.card.learned)
    print(f"Published {model} as version {trained.version} of {out}. It has learned from: {periods}.")
    if trained.card.test:
        print(f"Report: {locate(out) / REPORT}")


@with_options(log=LogOptions, split=SplitOptions)
def tune(
    logs: LogsOrDataset,
    out: NewVersion,
    log: LogOptions,
    split: SplitOptions,
    model: ModelName = DEFAULT_MODEL,
    trials: Annotated[int | None, Option(help="How many; the first has the default settings. Default: 20.")] = None,
    minutes: Annotated[float | None, Option(help="End the search after about this long.")] = None,
    space: Annotated[
        str | None, Option(metavar="FILE", help="YAML with lines such as `dim: [32, 64]`, to search.")
    ] = None,
    recipe: Recipe = "default",
    changes: Changes = None,
    test: TestLog = None,
    workers: Annotated[int, Option(help="For each trial and for the winner, each with a GPU where there are any.")] = 1,
    gpu_share: Annotated[float, Option(help="Each trial's share of a GPU: 0.25 runs four on one.")] = 1,
    seed: Seed = 0,
    refit: Refit = True,
    resume: Resume = False,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Search for a model's best settings on the validation period, and publish the winner."""
    sweep = nextclick.tune(
        logs,
        out,
        model=model,
        trials=trials,
        minutes=minutes,
        space=space,
        recipe=recipe,
        settings=dict(map(setting_of, changes or [])),
        test=test,
        workers=workers,
        gpu_share=gpu_share,
        seed=seed,
        refit=refit,
        resume=resume,
        address=address,
        **given(log, split),
    )
    if as_json:
        print(sweep.model_dump_json())
        return
    print_sweep(sweep)
    print(f"Published trial {sweep.winner} as version {sweep.version} of {out}.\nTrials: {locate(out) / SWEEP_PAGE}")


@with_options(log=LogOptions, split=SplitOptions)
def compare(
    logs: LogsOrDataset,
    models: Annotated[str, Option(help="With commas, each as NAME, NAME:paper or NAME:KEY=VALUE:KEY=VALUE.")],
    out: Annotated[str, Option(metavar="FOLDER", help="The folder for the report, its JSON and the models.")],
    log: LogOptions,
    split: SplitOptions,
    test: TestLog = None,
    seed: Seed = 0,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Train several models on one split, and report how they differ."""
    comparison = nextclick.compare(logs, models, out, test=test, seed=seed, address=address, **given(log, split))
    if as_json:
        print(comparison.model_dump_json())
    else:
        print_comparison(comparison)
        print(f"Report: {locate(out) / REPORT}")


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
    evaluation = nextclick.evaluate(model, logs, k=k, workers=workers, address=address, **given(log))
    if as_json:
        print(evaluation.model_dump_json())
    else:
        print_evaluation(evaluation)


@with_options(log=LogOptions, split=SplitOptions, update=UpdateOptions)
def replay(
    logs: LogsOrDataset,
    out: Annotated[str, Option(metavar="FOLDER", help="The folder for the report and its JSON.")],
    log: LogOptions,
    split: SplitOptions,
    update: UpdateOptions,
    model: Annotated[str, Option(help="NAME, NAME:paper or NAME:KEY=VALUE:KEY=VALUE.")] = DEFAULT_MODEL,
    strategies: Annotated[str, Option(help="Of full, wass-uni, fix-new, ran-uni and static; or all.")] = "full,static",
    chunks: Annotated[int, Option(help="In how many parts the stream comes.")] = 5,
    seeds: Annotated[int, Option(help="Repeat it all with this many seeds.")] = 1,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Try online learning on a past log. The stream is its test period, whose share is 0.4 here by default."""
    options = given(log, split, update)
    result = nextclick.replay(
        logs, out, model=model, strategies=strategies, chunks=chunks, seeds=seeds, address=address, **options
    )
    if as_json:
        print(result.model_dump_json())
    else:
        print_replay(result)
        print(f"Report: {locate(out) / REPORT}")
