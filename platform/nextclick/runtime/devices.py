"""The device of a Ray worker."""

import os
from typing import TYPE_CHECKING

import ray

if TYPE_CHECKING:
    import torch


def own_device() -> "torch.device":
    """The GPU that Ray has given to this process, if PyTorch can use it. It becomes the current one."""
    import torch

    if not (ray.get_gpu_ids() and torch.cuda.is_available()):
        return torch.device("cpu")
    # Ray Train lets a node's workers see each other's GPUs. PyTorch numbers the visible ones from 0.
    own = str(ray.get_gpu_ids()[0])
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    device = torch.device("cuda", visible.split(",").index(own) if visible else int(own))
    torch.cuda.set_device(device)
    return device
