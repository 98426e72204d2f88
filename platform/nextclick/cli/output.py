"""Results, as plain text."""

from collections.abc import Iterable

from nextclick.recommender.card import Evaluation, metric_text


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


def print_recommendations(items: Iterable[tuple[str, float]]) -> None:
    for item, score in items:
        print(f"{item if item.isprintable() else repr(item)}\t{score:.4f}")
