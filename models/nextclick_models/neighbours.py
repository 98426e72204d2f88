"""An `ItemGraph` as part of a model's state."""

import numpy as np
import torch
from torch import Tensor, nn

from nextclick_models.columns import ColumnNames
from nextclick_models.graphs.items import CHANNEL_NAMES, CHANNELS, ItemGraph, merge
from nextclick_models.sessions import Arrays
from nextclick_models.tensors import padded


class Neighbours(nn.Module):
    offsets: Tensor
    neighbours: Tensor
    weights: Tensor

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("offsets", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("neighbours", torch.zeros(0, dtype=torch.int32))
        self.register_buffer("weights", torch.zeros(0, CHANNELS))
        self.channel_names = ColumnNames(CHANNEL_NAMES, ["weights"])

    def arrays(self) -> ItemGraph:
        return ItemGraph(*(tensor.cpu().numpy() for tensor in (self.offsets, self.neighbours, self.weights)))

    def grow(self, items: int) -> None:
        self.offsets = padded(self.offsets, items + 1, int(self.offsets[-1]))

    def add_counts(self, summary: Arrays, fading: float = 1.0) -> None:
        new = ItemGraph(*(np.require(summary[key], requirements="W") for key in ItemGraph._fields))
        merged, device = merge(self.arrays(), fading, new, self.limit), self.offsets.device
        self.offsets, self.neighbours, self.weights = (torch.from_numpy(array).to(device) for array in merged)
