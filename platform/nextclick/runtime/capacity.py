"""What the Ray in use can give to workers, counting the nodes that its autoscaler may add."""

import time
from collections import Counter
from typing import NamedTuple

import ray
from ray.autoscaler.v2.sdk import get_cluster_status

from nextclick.errors import UserError
from nextclick.runtime.autoscaler import NodeShape, autoscaler_config, nodes_to_come, shape_of
from nextclick.runtime.private import ray_is_on_loopback, ray_is_private

HEAD = "node:__internal_head__"  # a resource that only the head has

_MOST_THREADS = 16  # steps are too small to keep more busy
_ROUNDING = 1e-3  # or 1 / share could fall just short of a whole number
_SETTLING_SECONDS = 2
_POLL_SECONDS = 0.05


class NodeType(NamedTuple):
    cpus: int  # of each node
    gpus: int
    max_nodes: int = 1


class Share(NamedTuple):
    """What one worker gets."""

    cpus: int
    gpus: float


class Capacity(NamedTuple):
    node_types: list[NodeType]

    @classmethod
    def of_ray(cls, with_gpus: bool = True) -> "Capacity":
        """On a cluster this can take seconds, so a run measures it once."""
        types = [NodeType(*shape_of(ray.cluster_resources()))] if ray_is_private() else _cluster_node_types()
        capacity = cls(types)
        return capacity if with_gpus and _gpus_are_usable() else capacity.without_gpus()

    def without_gpus(self) -> "Capacity":
        return Capacity([kind._replace(gpus=0) for kind in self.node_types])

    @property
    def gpus(self) -> int:
        return sum(kind.gpus * kind.max_nodes for kind in self.node_types)

    def room(self, gpu_share: float = 1, cpus: int = 1) -> int:
        """How many workers fit. Where there are GPUs, each needs its share of one."""
        on_one_gpu = int(1 / gpu_share + _ROUNDING)
        total = 0
        for kind in self.node_types:
            workers = kind.cpus // cpus
            if self.gpus:
                workers = min(workers, kind.gpus * on_one_gpu)
            total += workers * kind.max_nodes
        return total

    def share(self, workers: int, gpu_share: float = 1) -> Share:
        """The most that each of this many workers can have."""
        if workers > (room := self.room(gpu_share)):
            needs = "a GPU and a CPU" if self.gpus else "a CPU"
            raise UserError(f"--workers {workers} needs {needs} for each worker, and this Ray has room for {room}.")
        cpus = next(cpus for cpus in range(_MOST_THREADS, 0, -1) if self.room(gpu_share, cpus) >= workers)
        return Share(cpus, gpu_share if self.gpus else 0)

    def share_among(self, tasks: int, gpu_share: float = 1) -> Share:
        """For tasks that may take turns."""
        return self.share(max(1, min(tasks, self.room(gpu_share))), gpu_share)


def retire_idle_workers() -> None:
    """Free the memory that a private Ray's workers hold after preparing a large log."""
    if ray_is_private():
        last_task = ray.remote(max_calls=1)(lambda: None)
        ray.get([last_task.remote() for _ in range(int(ray.cluster_resources().get("CPU", 0)))])


def _cluster_node_types() -> list[NodeType]:
    """CPUs that a service or another job holds are not counted, but for a node's last one, which is waited for."""
    used = _used_cpus()
    types: list[NodeType] = []
    workers: Counter[NodeShape] = Counter()
    for node in ray.nodes():
        if node["Alive"]:
            cpus, gpus = shape_of(node["Resources"])
            free = int(cpus - used.get(node["NodeID"], 0))
            types.append(NodeType(min(cpus, max(1, free)), gpus))
            if HEAD not in node["Resources"]:
                workers[cpus, gpus] += 1
    return types + [NodeType(*shape, count) for shape, count in nodes_to_come(autoscaler_config(), workers).items()]


def _used_cpus() -> dict[str, float]:
    """By node, as `ray status` has them. Tasks that have just ended take a moment to give theirs back."""
    deadline = time.monotonic() + _SETTLING_SECONDS
    while True:
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        used = {
            str(node.node_id): resource.used
            for node in status.active_nodes
            if node.resource_usage
            for resource in node.resource_usage.usage
            if resource.resource_name == "CPU"
        }
        if not any(used.values()) or time.monotonic() > deadline:
            return used
        time.sleep(_POLL_SECONDS)


def _gpus_are_usable() -> bool:
    """Ray counts GPUs that a CPU build of PyTorch cannot use. On a cluster, this node says nothing of the others."""
    if not (ray_is_on_loopback() and ray.cluster_resources().get("GPU")):
        return True
    import torch

    return torch.cuda.is_available()
