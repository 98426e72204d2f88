"""The reports' charts."""

from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from nextclick.experiments.comparison import Comparison
from nextclick.experiments.drawing import STYLE, Chart, Key, bar_panel, chart, colour, key, label_axes, look, new_panel
from nextclick.experiments.replay import Replay
from nextclick.experiments.tuning.record import Sweep

_OTHER_TRIALS = Key("Other trials", "#b6bcc6", "●")


def charts(report: Comparison | Replay | Sweep) -> list[Chart]:
    with matplotlib.rc_context(STYLE):
        if isinstance(report, Sweep):
            return [*_importances(report), _trials(report)]
        if isinstance(report, Replay):
            return [_over_time(report)]
        if len(report.results) == 1:
            return [*_learning(report), *_slices(report)]
        return [_accuracy(report), *_learning(report), _costs(report), *_slices(report)]


def _importances(sweep: Sweep) -> Iterator[Chart]:
    if sweep.importances:
        panel = bar_panel(list(sweep.importances), list(sweep.importances.values()), [colour(0)])
        caption = (
            "How far each setting's values among the best third of the trials differ from those among all "
            "(PED-ANOVA). With fewer than a few dozen trials, take it as a hint."
        )
        yield chart("Which settings mattered", caption, [panel])


def _trials(sweep: Sweep) -> Chart:
    curves, scores = new_panel(), new_panel()
    for trial in reversed(sweep.ranked()):
        style: dict[str, Any] = {"color": _OTHER_TRIALS.colour, "marker": "."}
        if trial.number in (0, sweep.winner):
            style = look(int(trial.number != 0))
        curves.plot(range(1, len(trial.readings) + 1), [reading.score for reading in trial.readings], **style)
        if trial.score is not None:
            style["markersize"] = 8
            scores.plot(trial.number, trial.score, **style)
    for axes, across in (curves, "Epoch"), (scores, "Trial"):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        label_axes(axes, across, "Validation NDCG@20")
    panels = [curves, scores] if any(trial.readings for trial in sweep.trials) else [scores]
    legend = [key(0, "The defaults"), *([key(1, "The winner")] if sweep.winner else []), _OTHER_TRIALS]
    return chart(
        "How the trials went", "Trials that fell behind were stopped, and have no final score.", panels, legend
    )


def _over_time(replay: Replay) -> Chart:
    panels = new_panel(), new_panel()
    for axes, name, metric in zip(panels, ["hit_rate", "reciprocal_rank"], ["HR@20", "MRR@20"], strict=True):
        for place, track in enumerate(replay.tracks):
            runs = track.by_chunk(name)
            chunks = 1 + np.arange(runs.shape[1])
            axes.plot(chunks, runs.mean(0), **look(place))
            axes.fill_between(chunks, runs.min(0), runs.max(0), color=colour(place), alpha=0.15, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        label_axes(axes, "Chunk", metric)
    legend = [key(place, track.strategy) for place, track in enumerate(replay.tracks)]
    return chart("Accuracy over time", "With several seeds, lines are means and bands are ranges.", panels, legend)


def _accuracy(comparison: Comparison) -> Chart:
    results, panels = comparison.results, []
    labels, colours = [result.label for result in results], list(map(colour, range(len(results))))
    for metric in [*comparison.main_metrics, "Coverage@20"]:
        axes = bar_panel(labels, [result.metrics[metric] for result in results], colours)
        for place, result in enumerate(results):
            if interval := result.intervals.get(metric):
                axes.plot(interval, [place] * 2, color="#111", marker="|", markersize=6, linewidth=1.2)
        axes.set_xlabel(metric)
        panels.append(axes)
    return chart("Accuracy and coverage", "Black lines are 95% intervals.", panels)


def _learning(comparison: Comparison) -> Iterator[Chart]:
    by_epoch, by_time, legend = new_panel(), new_panel(), []
    for place, result in enumerate(comparison.results):
        if epochs := [epoch for epoch in result.epochs if epoch.phase == "fit" and epoch.validation is not None]:
            scores = [epoch.validation or 0 for epoch in epochs]
            by_epoch.plot([epoch.epoch for epoch in epochs], scores, **look(place))
            by_time.plot(np.cumsum([epoch.seconds for epoch in epochs]), scores, **look(place))
            legend.append(key(place, result.label))
    if legend:
        by_epoch.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        label_axes(by_epoch, "Epoch", "Validation NDCG@20")
        label_axes(by_time, "Seconds of training", "Validation NDCG@20")
        caption = (
            "An epoch is one pass over the training period, after which the model is scored on the validation period. "
            "Models that only count have no curve. A model with a ranker is shown without it."
        )
        yield chart("Learning curves", caption, [by_epoch, by_time], legend)


def _costs(comparison: Comparison) -> Chart:
    panels, metric = (new_panel(), new_panel()), comparison.main_metrics[0]
    for place, result in enumerate(comparison.results):
        style: dict[str, Any] = look(place) | {"linestyle": "", "markersize": 8}
        panels[0].plot(result.training_seconds, result.metrics[metric], **style)
        panels[1].plot(result.call_milliseconds, result.metrics[metric], **style)
    for axes, name in zip(panels, ["Training, seconds", "One recommendation, milliseconds"], strict=True):
        axes.set_xscale("log")
        axes.margins(0.12)
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        label_axes(axes, name, metric)
    caption = (
        "Up and left is better. Training is every phase but the test; a recommendation is the median Python call. "
        "Both are slower on a busy machine."
    )
    return chart("Accuracy against cost", caption, panels, _models(comparison))


def _slices(comparison: Comparison) -> Iterator[Chart]:
    results = comparison.results
    width = 0.8 / len(results)
    for title, groups in results[0].slices.items():
        panels = new_panel(), new_panel()
        for which, (axes, metric) in enumerate(zip(panels, comparison.main_metrics, strict=True)):
            for place, result in enumerate(results):
                means = [group.means[which] for group in result.slices[title]]
                if len(groups) > 3:
                    axes.plot(means, **look(place))
                else:
                    centres = np.arange(len(groups)) - 0.4 + width * (place + 0.5)
                    axes.bar(centres, means, width * 0.92, color=colour(place))
            ticks = [f"{group.label}\n({group.examples:,})" for group in groups]
            axes.set_xticks(range(len(groups)), ticks, fontsize="small")
            axes.set_ylim(bottom=0)
            label_axes(axes, "", metric)
        caption = f"In brackets: the number of test {'users' if comparison.unordered else 'examples'}."
        yield chart(title, caption, panels, _models(comparison))


def _models(comparison: Comparison) -> list[Key]:
    return [key(place, result.label) for place, result in enumerate(comparison.results)]
