"""Getting a process ready to compute, and batches to its device."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from nextclick_models.sessions import Arrays
from nextclick_models.tensors import Batch, as_batch

_AHEAD = 4


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)  # a softmax's tail is full of them, and some CPUs take them very slowly


def on_device(batches: Iterator[Arrays], device: torch.device) -> Iterator[Batch]:
    """For a GPU, a thread builds and pins the next batches and queues their copies while a step is being launched."""
    moved = (as_batch(arrays, device) for arrays in batches)
    return moved if device.type == "cpu" else prefetched(moved, device)


def prefetched[T](values: Iterator[T], device: torch.device) -> Iterator[T]:
    """None may not be among the values."""
    select = partial(torch.cuda.set_device, device) if device.index is not None else None
    with ThreadPoolExecutor(1, initializer=select) as background:
        pending = deque(background.submit(next, values, None) for _ in range(_AHEAD))
        while (value := pending.popleft().result()) is not None:
            pending.append(background.submit(next, values, None))
            yield value
