"""A GRU over clicks that `graphs.chains.pack` has laid out."""

import torch
from torch import Tensor, nn


class PackedGru(nn.GRUCell):
    """[clicks, input] -> [clicks, hidden]: the state after each click."""

    def states(self, x: Tensor, step_sizes: Tensor) -> Tensor:
        states: list[Tensor] = []
        for step in x.split(step_sizes.tolist()):
            states.append(self(step, states[-1][: len(step)] if states else None))
        return torch.cat(states)
