"""One trial. It learns from the training period, is scored on the validation period, and never meets the test."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import ray
from ray import tune
from ray.util.queue import Queue

from nextclick.datasets.batches import Feed, feed_in_process
from nextclick.errors import UserError
from nextclick.experiments.tuning.record import Reading, Trial
from nextclick.runtime.capacity import Share
from nextclick.runtime.devices import own_device
from nextclick.runtime.launch import NoRoom
from nextclick.runtime.queues import local_queue, remote_callback
from nextclick.runtime.scheduling import sharing_cores
from nextclick.storage.paths import Location
from nextclick.training.devices import use_threads
from nextclick.training.phases import Job, Training
from nextclick.training.recipes import resolve_settings
from nextclick.training.workers import on_workers
from nextclick_models.training.workers import WorkerGroup

Report = Callable[[Trial], bool]  # tells the sweep how a trial stands, and returns whether to go on

_ERROR_CHARACTERS = 300


class _Stopped(Exception):
    pass


def stop_file(folder: Location, number: int) -> Location:
    """A trial that ASHA stops ends by itself. If Tune killed it, its Ray Train workers would keep their resources."""
    return folder / f"stop-trial-{number}"


def trainable(job: Job, workers: int, share: Share, stops: Location, config: dict[str, Any]) -> None:
    trial = Trial.model_validate_json(config["trial"])

    def report(latest: Trial) -> bool:
        last = latest.readings[-1] if latest.readings else Reading(progress=0, score=0)
        tune.report({"trial": latest.model_dump_json(), **dict(last)})
        return not stop_file(stops, trial.number).exists()

    try:
        job = replace(job, settings=resolve_settings(job.model, "default", job.settings | trial.changes))
        if workers == 1:
            use_threads(share.cpus)
            with sharing_cores():
                _run(job, trial, report, WorkerGroup(device=own_device()), feed_in_process)
        else:
            _run_on_workers(job, trial, report, workers, share)
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        report(trial.model_copy(update={"error": cause.strip().splitlines()[-1][:_ERROR_CHARACTERS]}))


def _run_on_workers(job: Job, trial: Trial, report: Report, workers: int, share: Share) -> None:
    """Only the trial's own process can report to Tune, so it does that for the first worker."""

    def answer(latest: Trial) -> None:
        answers.put(report(latest))

    with local_queue() as answers, remote_callback(answer) as send:
        work = partial(_run, job, trial, partial(_report_from_worker, send, answers))
        while True:
            with suppress(NoRoom):
                return on_workers(work, job.dataset, workers, share)


def _report_from_worker(send: Callable[[Trial], None], answers: Queue, trial: Trial) -> bool:
    send(trial)
    return answers.get()


def _run(job: Job, trial: Trial, report: Report, group: WorkerGroup, feed: Feed) -> None:
    started, readings = time.perf_counter(), list[Reading]()
    gpus = list(chain(*group.gather([f"{ray.util.get_node_ip_address()}/{gpu}" for gpu in ray.get_gpu_ids()])))

    def goes_on(**outcome: object) -> bool:
        changes = outcome | {"readings": readings, "seconds": time.perf_counter() - started, "gpus": gpus}
        return group.gather(group.leads and report(trial.model_copy(update=changes)))[0]

    def after_epoch(progress: float, score: float) -> None:
        readings.append(Reading(progress=progress, score=score))
        if not goes_on(state="stopped") and progress < 1:
            raise _Stopped

    with suppress(_Stopped):
        score = Training(job, group, feed).try_out(after_epoch)
        goes_on(state="complete", score=score)
