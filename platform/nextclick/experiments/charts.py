"""The report's charts, as SVG."""

import base64
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from nextclick.experiments.comparison import Comparison
from nextclick.experiments.replay import Replay
from nextclick.experiments.tuning.record import Sweep

_STYLE: Any = {
    "font.size": 9.5,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3af",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "svg.hashsalt": "nextclick",
}
_MARKERS = "osD^vP"
_WIDTH = 9.6


class Chart(NamedTuple):
    title: str
    caption: str
    url: str


def colour(place: int) -> str:
    """The palette has ten hues, each dark and then light. The dark ones are used first."""
    return to_hex(matplotlib.colormaps["tab20"](2 * place % 20 + place // 10 % 2))


def charts(report: Comparison | Replay | Sweep) -> list[Chart]:
    with matplotlib.rc_context(_STYLE):
        if isinstance(report, Sweep):
            return [*_importances(report), *_trials(report)]
        if isinstance(report, Replay):
            return [_over_time(report)]
        return [_accuracy(report), *_learning(report), _costs(report), *_slices(report)]


def _importances(sweep: Sweep) -> Iterator[Chart]:
    if sweep.importances:
        figure = Figure((_WIDTH, 0.9 + 0.3 * len(sweep.importances)), layout="constrained")
        axes = figure.subplots()
        axes.barh(list(sweep.importances), list(sweep.importances.values()), 0.62, color=colour(0))
        axes.invert_yaxis()
        axes.xaxis.set_major_formatter(_percent)
        axes.grid(False, axis="y")
        caption = "How far each setting's values among the best third of the trials differ from those among all "
        yield _chart(
            figure,
            "Which settings mattered",
            caption + "(PED-ANOVA). With fewer than a few dozen trials, take it as a hint.",
        )


def _trials(sweep: Sweep) -> Iterator[Chart]:
    figure, (curves, scores) = _pair()
    for trial in reversed(sweep.ranked()):
        look = {"color": "#b6bcc6", "marker": ".", "label": None}
        if trial.number in (0, sweep.winner):
            look = _look(bool(trial.number)) | {"label": "The winner" if trial.number else "Defaults"}
        curves.plot(range(1, len(trial.readings) + 1), [reading.score for reading in trial.readings], **look)
        if trial.score is not None:
            scores.plot(trial.number, trial.score, **look | {"markersize": 8, "label": None})
    for axes, across in (curves, "Epoch"), (scores, "Trial"):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _label(axes, across, "Validation NDCG@20")
    curves.set_visible(any(trial.readings for trial in sweep.trials))
    yield _chart(
        figure,
        "How the trials went",
        "Grey is for the other trials. Those that fell behind were stopped, and have no final score.",
    )


def _over_time(replay: Replay) -> Chart:
    figure, panels = _pair()
    for axes, name, metric in zip(panels, ["hit_rate", "reciprocal_rank"], ["HR@20", "MRR@20"], strict=True):
        for place, track in enumerate(replay.tracks):
            runs = track.by_chunk(name)
            chunks = 1 + np.arange(runs.shape[1])
            axes.plot(chunks, runs.mean(0), label=track.strategy if axes is panels[0] else None, **_look(place))
            axes.fill_between(chunks, runs.min(0), runs.max(0), color=colour(place), alpha=0.15, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _label(axes, "Chunk", metric)
    return _chart(figure, "Accuracy over time", "With several seeds, lines are means and bands are ranges.")


def _accuracy(comparison: Comparison) -> Chart:
    results = comparison.results
    figure = Figure((_WIDTH, 0.9 + 0.3 * len(results)), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, metric in zip(panels, [*comparison.main_metrics, "Coverage@20"], strict=True):
        for place, result in enumerate(results):
            axes.barh(place, result.metrics[metric], 0.62, color=colour(place))
            if interval := result.intervals.get(metric):
                axes.plot(interval, [place] * 2, color="#111", marker="|", markersize=6, linewidth=1.2)
        axes.set_xlabel(metric)
        axes.xaxis.set_major_formatter(_percent)
        axes.grid(False, axis="y")
    panels[0].set_yticks(range(len(results)), [result.label for result in results])
    panels[0].invert_yaxis()
    caption = "Black lines are 95% intervals. Coverage is the share of the catalogue that appears in any top 20."
    return _chart(figure, "Accuracy and coverage", caption)


def _learning(comparison: Comparison) -> Iterator[Chart]:
    figure, (by_epoch, by_time) = _pair()
    for place, result in enumerate(comparison.results):
        if epochs := [epoch for epoch in result.epochs if epoch.phase == "fit" and epoch.validation is not None]:
            scores = [epoch.validation or 0 for epoch in epochs]
            by_epoch.plot([epoch.epoch for epoch in epochs], scores, label=result.label, **_look(place))
            by_time.plot(np.cumsum([epoch.seconds for epoch in epochs]), scores, **_look(place))
    if by_epoch.lines:
        by_epoch.xaxis.set_major_locator(MaxNLocator(integer=True))
        _label(by_epoch, "Epoch", "Validation NDCG@20")
        _label(by_time, "Seconds of training", "Validation NDCG@20")
        caption = "Models that only count have no curve. A model with a ranker is shown without it."
        yield _chart(figure, "Learning curves", caption)


def _costs(comparison: Comparison) -> Chart:
    figure, panels = _pair()
    metric = comparison.main_metrics[0]
    for place, result in enumerate(comparison.results):
        look = _look(place) | {"linestyle": "", "markersize": 8}
        panels[0].plot(result.training_seconds, result.metrics[metric], label=result.label, **look)
        panels[1].plot(result.call_milliseconds, result.metrics[metric], **look)
    for axes, name in zip(panels, ["Training, seconds", "One recommendation, milliseconds"], strict=True):
        axes.set_xscale("log")
        axes.margins(0.12)
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        _label(axes, name, metric)
    caption = "Up and left is better. Training is every phase but the test; a recommendation is the median Python call."
    caption += " Both are slower on a busy machine."
    return _chart(figure, "Accuracy against cost", caption)


def _slices(comparison: Comparison) -> Iterator[Chart]:
    results = comparison.results
    width = 0.8 / len(results)
    for title, groups in results[0].slices.items():
        figure, panels = _pair()
        for which, (axes, metric) in enumerate(zip(panels, comparison.main_metrics, strict=True)):
            for place, result in enumerate(results):
                means = [group.means[which] for group in result.slices[title]]
                label = None if which else result.label
                if len(groups) > 2:
                    axes.plot(means, label=label, **_look(place))
                else:
                    centres = np.arange(len(groups)) - 0.4 + width * (place + 0.5)
                    axes.bar(centres, means, width * 0.92, color=colour(place), label=label)
            axes.set_xticks(range(len(groups)), [f"{group.label}\n({group.examples:,})" for group in groups])
            axes.set_ylim(bottom=0)
            _label(axes, "", metric)
        yield _chart(figure, title, f"In brackets: test {'users' if comparison.unordered else 'examples'}.")


def _pair() -> tuple[Figure, Any]:
    figure = Figure((_WIDTH, 3.3), layout="constrained")
    return figure, figure.subplots(1, 2)


def _look(place: int) -> dict[str, Any]:
    return {"color": colour(place), "marker": _MARKERS[place % len(_MARKERS)], "markersize": 4.5, "linewidth": 1.6}


def _percent(share: float, _place: float) -> str:
    return f"{100 * share:.4g}%"


def _label(axes: Axes, across: str, metric: str) -> None:
    axes.set(xlabel=across, ylabel=metric)
    axes.yaxis.set_major_formatter(_percent)


def _chart(figure: Figure, title: str, caption: str) -> Chart:
    if labels := figure.axes[0].get_legend_handles_labels()[1]:
        columns = max(1, min(len(labels), 110 // (8 + max(map(len, labels)))))
        figure.legend(loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.2 * (len(labels) // columns))
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return Chart(title, caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")
