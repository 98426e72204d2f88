"""A GRU over clicks that `graphs.chains.pack` has laid out."""

import torch
from torch import Tensor, nn

from nextclick_models.layers import start_as_identity


class PackedGru(nn.GRUCell):
    """[clicks, input] -> [clicks, hidden]: the state after each click."""

    def states(self, x: Tensor, step_sizes: Tensor) -> Tensor:
        states: list[Tensor] = []
        for step in x.split(step_sizes.tolist()):
            states.append(self(step, states[-1][: len(step)] if states else None))
        return torch.cat(states)

    @torch.no_grad()
    def start_as_average(self) -> None:
        """Make the state a decaying mean of the inputs. From there it learns much faster than from random weights."""
        for parameter in self.parameters():
            parameter[-self.hidden_size :] = 0  # the new state's third
        start_as_identity(self.weight_ih[-self.hidden_size :])
