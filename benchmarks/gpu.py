"""Training on one GPU, beside a plain PyTorch loop at the same batch size. It needs no Ray.

It takes two folders from `nextclick prepare`: one of sessions, and an unordered one for dgcn-hn.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

from nextclick.datasets.folder import Dataset
from nextclick.training.loop import fit
from nextclick.training.phases import Job, Training
from nextclick_models.training.workers import WorkerGroup
from plain_loops import plain_step
from runs import row
from steps import rate_of

SESSION_MODELS = ["two-stage", "lessr", "gag", "mtd", "gcrnn", "gru"]
EPOCHS = 4
PLAIN_REPEATS = 3


def counted(dataset: Dataset, name: str, settings: dict[str, object], device: torch.device) -> Training:
    training = Training(Job(dataset, name, settings | {"epochs": EPOCHS}), WorkerGroup(device=device))
    training.count("train")
    return training


def our_rate(training: Training) -> float:
    """The median of whole epochs of the training loop, without validation. The first warms up."""
    spec = training.model.train_spec(training.period_data("train"))
    fit(training.run, replace(spec, validate=None), "fit")
    return median(epoch.examples / epoch.seconds for epoch in training.run.state.record.epochs[1:])


def plain_rate(training: Training, seconds: float) -> float:
    step = plain_step(training)
    rate_of(step, seconds / 2)
    return median(rate_of(step, seconds) for _ in range(PLAIN_REPEATS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", type=Path)
    parser.add_argument("unordered", type=Path)
    parser.add_argument("--models", nargs="+", default=[*SESSION_MODELS, "dgcn-hn"])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--seconds", type=float, default=1, help="of each timing of a plain loop")
    arguments = parser.parse_args()
    if arguments.device.type == "cuda":
        print(f"{torch.cuda.get_device_name(arguments.device)}, PyTorch {torch.__version__}, CUDA {torch.version.cuda}")
    row("Model", "Batch", "Plain, examples a second", "Same loss", "Times plain", "Default loss", "Times plain")
    for name in arguments.models:
        folder, same_loss = (arguments.unordered, "bpr") if name == "dgcn-hn" else (arguments.sessions, "full")
        dataset = Dataset.open(folder)
        training = counted(dataset, name, {"loss": same_loss}, arguments.device)
        plain = plain_rate(training, arguments.seconds)
        batch_size = training.model.settings.batch_size_for(dataset.examples("train"))
        cells = [f"`{name}`", batch_size, f"{plain:,.0f}"]
        for loss in same_loss, "sampled":
            ours = our_rate(counted(dataset, name, {"loss": loss}, arguments.device))
            cells += [f"{ours:,.0f}", f"{ours / plain:.1f}"]
        row(*cells)


if __name__ == "__main__":
    main()
