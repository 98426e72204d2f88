"""Optuna's part: which settings to try next, and which ones mattered.

Tune's OptunaSearch would repeat the points of a grid, and rank a stopped trial's early score beside complete ones.
"""

import math
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from nextclick.experiments.tuning.record import Trial
from nextclick_models.contract import Range, SearchSpace

_RANDOM_TRIALS = 5
_FEWEST_FOR_IMPORTANCE = 5
_GOOD_SHARE = 0.34  # importance compares this share of the trials, the best, with all
_DIGITS = 3  # of a proposed number


@contextmanager
def _quietly() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(level)


def size_of(space: SearchSpace) -> float:
    return math.prod(math.inf if isinstance(values, Range) else len(values) for values in space.values())


def propose(space: SearchSpace, trials: list[Trial], running: list[dict[str, Any]], seed: int) -> dict[str, Any]:
    """It depends on its arguments alone, so a resumed sweep needs only the trials. Nothing is proposed twice."""
    tried = [trial.changes for trial in trials] + running
    with _quietly():
        study = _study(space, trials, zlib.crc32(repr((seed, len(tried))).encode()))
        asked = study.ask({name: _distribution(values) for name, values in space.items()}).params
    changes = {name: _value(space[name], asked[name]) for name in space}
    if changes in tried and size_of(space) < math.inf:
        grid = (dict(zip(space, values, strict=True)) for values in product(*space.values()))
        return next(point for point in grid if point not in tried)
    return changes


def importances(space: SearchSpace, trials: list[Trial]) -> dict[str, float]:
    """Shares of 1, largest first. Nothing from a few trials."""
    varied = [name for name in space if size_of({name: space[name]}) > 1]
    with _quietly():
        study = _study(space, trials, 0)
        if len(study.trials) < _FEWEST_FOR_IMPORTANCE:
            return {}
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_GOOD_SHARE)
        return {
            name: float(share)
            for name, share in optuna.importance.get_param_importances(
                study, evaluator=evaluator, params=varied
            ).items()
        }


def _study(space: SearchSpace, trials: Iterable[Trial], seed: int) -> optuna.Study:
    """A trial's value is its place in the ranking, since the scores of stopped and complete trials do not compare."""
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(direction="minimize", sampler=sampler)
    distributions = {name: _distribution(values) for name, values in space.items()}
    searched = sorted((trial for trial in trials if trial.changes), key=Trial.standing)
    for place, trial in enumerate(searched):
        params = {name: _parameter(space[name], value) for name, value in trial.changes.items()}
        study.add_trial(
            optuna.create_trial(state=TrialState.COMPLETE, value=place, params=params, distributions=distributions)
        )
    return study


def _distribution(values: Range | list[Any]) -> BaseDistribution:
    """Optuna gets a choice's position, since it takes only plain values."""
    if not isinstance(values, Range):
        return CategoricalDistribution(range(len(values)))
    low, high, log = values
    return IntDistribution(low, int(high), log) if isinstance(low, int) else FloatDistribution(low, high, log)


def _value(values: Range | list[Any], parameter: Any) -> Any:
    if not isinstance(values, Range):
        return values[parameter]
    if isinstance(parameter, int):
        return parameter
    rounded = float(f"{parameter:.{_DIGITS}g}")
    return min(max(rounded, values.low), values.high)


def _parameter(values: Range | list[Any], value: Any) -> Any:
    return value if isinstance(values, Range) else values.index(value)
