"""Tensors whose columns are stored with their names, so that columns may be added or reordered later."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class ColumnNames(nn.Module):
    """Names the last axis of some `tensors` of the module that holds it. A column that was not stored loads as 0."""

    encoded: Tensor

    def __init__(self, names: Sequence[str], tensors: Sequence[str]) -> None:
        super().__init__()
        self.names, self.tensors = list(names), tensors
        self.register_buffer("encoded", encode_names(names))

    def align(self, state: Mapping[str, Tensor], path: str) -> dict[str, Tensor]:
        """The entries of a stored state that change under today's names. `path` is this module's, in the model."""
        key = f"{path}.encoded"
        stored = decode_names(state[key]) if key in state else self.names
        if stored == self.names:
            return {}
        if unknown := [name for name in stored if name not in self.names]:
            raise RuntimeError(f"{path} has {', '.join(unknown)}, which this release does not know: upgrade it.")
        columns, aligned = [self.names.index(name) for name in stored], {key: self.encoded}
        for tensor in self.tensors:
            name = ".".join([*path.split(".")[:-1], tensor])
            aligned[name] = state[name].new_zeros(*state[name].shape[:-1], len(self.names))
            aligned[name][..., columns] = state[name]
        return aligned


def encode_names(names: Sequence[str]) -> Tensor:
    """As UTF-8, since a state holds only tensors."""
    return torch.tensor(list(" ".join(names).encode()), dtype=torch.uint8)


def decode_names(encoded: Tensor) -> list[str]:
    return bytes(encoded.tolist()).decode().split()
