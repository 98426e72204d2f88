"""How the workers of a TorchTrainer find each other."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
import ray
import torch
from ray.train._internal.base_worker_group import BaseWorkerGroup
from ray.train.torch import TorchConfig
from ray.train.torch.config import _set_torch_distributed_env_vars, _setup_torch_process_group, _TorchBackend

from nextclick.runtime.private import ray_is_on_loopback


class Rendezvous(TorchConfig):
    """NCCL where every worker has a GPU that it can use, and otherwise Gloo."""

    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _Backend


class _Backend(_TorchBackend):
    def on_start(self, worker_group: BaseWorkerGroup, backend_config: TorchConfig) -> None:  # type: ignore[override]
        backend = "nccl" if all(worker_group.execute(_get_ready)) else "gloo"
        if not ray_is_on_loopback():
            return super().on_start(worker_group, replace(backend_config, backend=backend))
        # They meet in a file, since Torch's TCP store would listen on every interface and look its clients up by name.
        store = Path(ray.get_runtime_context().get_temp_dir()) / f"rendezvous-{uuid4().hex}"
        worker_group.execute(_set_torch_distributed_env_vars)
        joined: list[Any] = [
            worker_group.execute_single_async(
                rank,
                _setup_torch_process_group,
                backend=backend,
                world_rank=rank,
                world_size=len(worker_group),
                init_method=f"file://{store}",
                timeout_s=backend_config.timeout_s,
            )
            for rank in range(len(worker_group))
        ]
        ray.get(joined)
        return None


def has_gpu() -> bool:
    return bool(ray.get_gpu_ids()) and torch.cuda.is_available()


def _get_ready() -> bool:
    """Gloo would go by the host's name, which often stands for loopback."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == own for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    return has_gpu()
