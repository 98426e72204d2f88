"""Results, as plain text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from nextclick.recommender.card import Evaluation, metric_text

if TYPE_CHECKING:
    from nextclick.experiments.comparison import Comparison


def print_evaluation(evaluation: Evaluation) -> None:
    rows: dict[str, dict[str, float]] = {}
    for key, share in evaluation.metrics.items():
        name, k = key.split("@")
        rows.setdefault(k, {})[name] = share
    print(f"{'k':>6}" + "".join(f"{name:>10}" for name in next(iter(rows.values()))))
    for k, row in rows.items():
        print(f"{k:>6}" + "".join(f"{metric_text(name, value):>10}" for name, value in row.items()))
    print(f"Protocol: {evaluation.protocol}")
    unknown = f"{evaluation.unknown_targets:,} with an unknown target"
    print(f"Data: {evaluation.examples:,} examples, {unknown}; fingerprint {evaluation.fingerprint}")
    if evaluation.already_learned:
        print("The model has learned from these very sessions, so the figures flatter it.")


def print_comparison(comparison: "Comparison") -> None:
    names = [*comparison.main_metrics, *comparison.other_metrics]
    rows = [["Model", *names, "Training", "One call"]]
    for result in comparison.results:
        margins = {name: f" ±{50 * (high - low):.2f}" for name, (low, high) in result.intervals.items()}
        cells = [metric_text(name, result.metrics[name]) + margins.get(name, "") for name in names]
        rows.append([result.label, *cells, f"{result.training_seconds:,.1f} s", f"{result.call_milliseconds:.2f} ms"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="   ")
    print(f"Protocol: {comparison.protocol}")
    print(f"Data: {comparison.periods['test'].examples:,} examples; fingerprint {comparison.fingerprint}")


def print_recommendations(items: Iterable[tuple[str, float]]) -> None:
    for item, score in items:
        print(f"{item if item.isprintable() else repr(item)}\t{score:.4f}")
