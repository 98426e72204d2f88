"""The workers that train one model together. Alone, each operation is free."""

from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from nextclick_models.contract import padded

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def parallel(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the team. Buffers are left to `average`."""
        if self.size == 1:
            return module
        return DistributedDataParallel(module, broadcast_buffers=False, gradient_as_bucket_view=True)

    def average(self, tensor: Tensor) -> None:
        if self.size > 1:
            distributed.all_reduce(tensor)
            tensor /= self.size

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def gather_rows(self, ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Every worker's gradient rows, as shares of their mean. Padding is a zero gradient for row 0."""
        if self.size == 1:
            return ids, rows
        longest = torch.tensor(len(ids), device=self.device)
        distributed.all_reduce(longest, distributed.ReduceOp.MAX)
        count = int(longest)
        all_ids, all_rows = ids.new_empty(self.size, count), rows.new_empty(self.size, count, rows.shape[1])
        distributed.all_gather(list(all_ids), padded(ids, count))
        distributed.all_gather(list(all_rows), padded(rows / self.size, count))
        return all_ids.flatten(), all_rows.flatten(0, 1)
