"""Gradient steps on a few examples, for an online update."""

import numpy as np

from nextclick.training.checkpoints import Checkpoint, Tensors
from nextclick.training.loop import Run, fit
from nextclick_models.contract import Model
from nextclick_models.sessions import Ints, Prefixes


def train_on_examples(
    model: Model, prefixes: Prefixes, targets: Ints, moments: Tensors, seen: int, random: np.random.Generator
) -> Tensors:
    """Goes on from the optimiser's `moments`, and returns new ones. The model has learned `seen` examples before."""
    spec = model.update_spec(prefixes, targets, seen, random)
    fit(Run(model, int(random.integers(2**32)), state=Checkpoint(moments=moments)), spec, "update")
    return spec.trainer.moments()
