"""How the workers of a TorchTrainer find each other."""

from pathlib import Path
from typing import Any
from uuid import uuid4

import ray
from ray.train._internal.base_worker_group import BaseWorkerGroup
from ray.train.torch import TorchConfig
from ray.train.torch.config import _set_torch_distributed_env_vars, _setup_torch_process_group, _TorchBackend

from nextclick.runtime.private import ray_is_on_loopback


def torch_config() -> TorchConfig:
    """The config for the Ray that this process is connected to. Call it inside `ray_session`."""
    return FileStoreConfig() if ray_is_on_loopback() else TorchConfig()


class FileStoreConfig(TorchConfig):
    """Workers meet in a file. Torch's TCP store would listen on every interface and look its clients up by name."""

    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _FileStoreBackend


class _FileStoreBackend(_TorchBackend):
    def on_start(self, worker_group: BaseWorkerGroup, backend_config: TorchConfig) -> None:  # type: ignore[override]
        # A new file for each attempt: a failed one leaves its keys behind.
        store = Path(ray.get_runtime_context().get_temp_dir()) / f"rendezvous-{uuid4().hex}"
        uses_gpus = worker_group.get_resources_per_worker().get("GPU", 0) > 0
        worker_group.execute(_set_torch_distributed_env_vars)
        joined: list[Any] = [
            worker_group.execute_single_async(
                rank,
                _setup_torch_process_group,
                backend=backend_config.backend or ("nccl" if uses_gpus else "gloo"),
                world_rank=rank,
                world_size=len(worker_group),
                init_method=f"file://{store}",
                timeout_s=backend_config.timeout_s,
            )
            for rank in range(len(worker_group))
        ]
        ray.get(joined)
