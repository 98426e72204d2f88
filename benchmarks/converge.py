"""Trains a model once for each candidate's settings, and tests the one that validates best. It needs no Ray."""

import argparse
import time
from pathlib import Path

import torch

from nextclick.datasets.folder import Dataset
from nextclick.recommender.card import ModelCard
from nextclick.training.phases import Job, Training
from nextclick.training.recipes import resolve_settings, setting_of
from nextclick_models.training.workers import WorkerGroup
from runs import row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a folder from `nextclick prepare`")
    parser.add_argument("model")
    parser.add_argument("candidates", nargs="*", default=[""], help="each as KEY=VALUE,KEY=VALUE")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--device", type=torch.device, default="cuda")
    arguments = parser.parse_intermixed_args()
    dataset, workers = Dataset.open(arguments.dataset), WorkerGroup(device=arguments.device)
    results: list[tuple[float, str, ModelCard]] = []
    row("Changes", "Validation NDCG@20", "Best epoch", "Epochs", "Seconds")
    for candidate in arguments.candidates:
        changes = dict(setting_of(change) for change in candidate.split(",") if change)
        job = Job(dataset, arguments.model, resolve_settings(arguments.model, arguments.recipe, changes))
        started = time.perf_counter()
        card = Training(job, workers).complete()
        epochs = [epoch for epoch in card.epochs if epoch.phase == "fit"]
        score, best = max((epoch.validation, epoch.epoch) for epoch in epochs)
        row(candidate, f"{100 * score:.2f}", best, len(epochs), f"{time.perf_counter() - started:.1f}")
        results.append((score, candidate, card))
    _, candidate, card = max(results, key=lambda result: result[0])
    figures = ", ".join(f"{name} {100 * value:.2f}" for name, value in card.test.metrics.items())
    print(f"Test, with {candidate or 'no changes'}: {figures}")


if __name__ == "__main__":
    main()
