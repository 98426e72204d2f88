"""Tensors that grow with the vocabulary, and batches on their device."""

import torch
from torch import Tensor

from nextclick_models.sessions import Arrays

Batch = dict[str, Tensor]


def padded(rows: Tensor, count: int, fill: float = 0) -> Tensor:
    """With at least `count` rows."""
    return torch.cat([rows, rows.new_full((max(0, count - len(rows)), *rows.shape[1:]), fill)])


def stays_on_host(key: str) -> bool:
    """Arrays named `*_sizes` steer Python loops."""
    return key.endswith("_sizes")


def as_batch(arrays: Arrays, device: torch.device) -> Batch:
    tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
    if device.type == "cpu":
        return tensors
    return {key: t if stays_on_host(key) else to_device(t, device) for key, t in tensors.items()}


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy from pinned memory is queued, and the host does not wait for it."""
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)
