"""One trial. It learns from the training period, is scored on the validation period, and never meets the test."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import ray
from ray import tune

from nextclick.datasets.batches import Feed, feed_in_process
from nextclick.errors import UserError
from nextclick.experiments.tuning.record import Reading, Trial
from nextclick.runtime.capacity import Share
from nextclick.runtime.mail import Mailbox
from nextclick.runtime.rendezvous import own_device
from nextclick.training.devices import use_threads
from nextclick.training.phases import Job, Training
from nextclick.training.recipes import resolve_settings
from nextclick.training.team import Team
from nextclick.training.workers import on_workers

Judge = Callable[[Trial], bool]  # hears of a trial as it stands, and says whether to go on


class _Stopped(Exception):
    pass


def stop_box(sweep: Mailbox, number: int) -> Mailbox:
    """A trial that ASHA stops ends by itself. If Tune killed it, its Ray Train workers would keep their resources."""
    return Mailbox(f"{sweep.name}-{number}")


def trainable(job: Job, workers: int, share: Share, stops: Mailbox, config: dict[str, Any]) -> None:
    trial = Trial.model_validate_json(config["trial"])

    def judge(latest: Trial) -> bool:
        last = latest.readings[-1] if latest.readings else Reading(progress=0, score=0)
        tune.report({"trial": latest.model_dump_json(), **dict(last)})
        return not stop_box(stops, trial.number).take()

    try:
        job = replace(job, settings=resolve_settings(job.model, "default", job.settings | trial.changes))
        if workers == 1:
            use_threads(share.cpus)
            _run(job, trial, judge, Team(device=own_device()), feed_in_process)
            return
        news, verdicts = Mailbox(), Mailbox()
        with news.relayed_to(lambda text: verdicts.post(str(judge(Trial.model_validate_json(text))))):
            on_workers(partial(_run, job, trial, partial(_ask, news, verdicts)), job.dataset, lambda: (workers, share))
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        judge(trial.model_copy(update={"error": cause.strip().splitlines()[-1][:300]}))


def _ask(news: Mailbox, verdicts: Mailbox, trial: Trial) -> bool:
    news.post(trial.model_dump_json())
    return verdicts.wait() == [str(True)]


def _run(job: Job, trial: Trial, judge: Judge, team: Team, feed: Feed) -> None:
    started, readings = time.perf_counter(), list[Reading]()
    gpus = list(chain(*team.gather([f"{ray.util.get_node_ip_address()}/{gpu}" for gpu in ray.get_gpu_ids()])))

    def tell(**outcome: Any) -> bool:
        news = outcome | {"readings": readings, "seconds": time.perf_counter() - started, "gpus": gpus}
        return team.gather(team.leads and judge(trial.model_copy(update=news)))[0]

    def after_epoch(progress: float, score: float) -> None:
        readings.append(Reading(progress=progress, score=score))
        if not tell(state="stopped") and progress < 1:
            raise _Stopped

    try:
        score = Training(job, team, feed).try_out(after_epoch)
    except _Stopped:
        return
    tell(state="complete", score=score)
