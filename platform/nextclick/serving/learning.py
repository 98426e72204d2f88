"""The actor that runs online learning, off the request path."""

import os
import threading
import time

from nextclick.online.options import OnlineOptions
from nextclick.recommender.versions import ONLINE, read_current
from nextclick.storage.locks import lock
from nextclick.storage.paths import Location

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 5


class LearningActor:
    def __init__(self, model: Location, options: OnlineOptions, threads: int) -> None:
        self._problem: str | None = None
        os.nice(19)  # threads inherit it, so requests always get the CPU first
        threading.Thread(target=self._keep_learning, args=(model, options, threads), daemon=True).start()

    def problem(self) -> str | None:
        return self._problem

    def _keep_learning(self, model: Location, options: OnlineOptions, threads: int) -> None:
        while True:
            try:
                (model / ONLINE).mkdir(exist_ok=True)
                with lock(model / ONLINE / ".lock"):  # a second server's learner stands by
                    self._learn(model, options, threads)
            except Exception as error:  # nothing was committed, so the events wait for the next try
                self._problem = f"Online learning has stalled: {error or type(error).__name__}"
                time.sleep(_RETRY_SECONDS)

    def _learn(self, model: Location, options: OnlineOptions, threads: int) -> None:
        from nextclick.online.learner import Learner
        from nextclick.training.devices import use_threads

        use_threads(threads)
        learner = Learner(model, options)
        learner.state(read_current(model))
        while True:
            if learner.is_due():
                learner.step()
            self._problem = None
            time.sleep(_POLL_SECONDS)
