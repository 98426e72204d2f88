"""How Ray Train's workers find each other. Its controller imports this, and so is spared importing PyTorch."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import psutil
import ray
from ray.train._internal.utils import get_address_and_port
from ray.train.backend import Backend, BackendConfig

from nextclick.runtime.private import ray_is_on_loopback

if TYPE_CHECKING:
    import torch


class Rendezvous(BackendConfig):
    """NCCL where every worker has a GPU that it can use, and otherwise Gloo."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL reaches a node's other GPUs directly

    def on_start(self, worker_group: Any, backend_config: BackendConfig) -> None:
        backend, size = "nccl" if all(worker_group.execute(_get_ready)) else "gloo", len(worker_group)
        if ray_is_on_loopback():  # Torch's TCP store would listen on every interface and look its clients up by name
            meeting = Path(ray.get_runtime_context().get_temp_dir(), f"rendezvous-{uuid4().hex}").as_uri()
        else:
            host, port = worker_group.execute_single(0, get_address_and_port)
            meeting = f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
        ray.get([worker_group.execute_single_async(rank, _join, backend, meeting, rank, size) for rank in range(size)])


def own_device() -> "torch.device":
    """The GPU that Ray has given to this process, if PyTorch can use it. It becomes the current one."""
    import torch

    if not (ray.get_gpu_ids() and torch.cuda.is_available()):
        return torch.device("cpu")
    from ray.air._internal.torch_utils import get_devices

    torch.cuda.set_device(device := get_devices()[0])
    return device


def _get_ready() -> bool:
    """Gloo would go by the host's name, which often stands for loopback."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == own for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    return own_device().type == "cuda"


def _join(backend: str, meeting: str, rank: int, size: int) -> None:
    from torch import distributed

    distributed.init_process_group(backend, meeting, rank=rank, world_size=size)
