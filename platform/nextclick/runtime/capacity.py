"""What the Ray in use can give to workers, counting the nodes that its autoscaler may add."""

import time
from collections import Counter
from typing import NamedTuple

import ray
from ray._private.state import state as cluster_state

from nextclick.errors import UserError
from nextclick.runtime.autoscaler import autoscaler_config, nodes_to_come, shape_of
from nextclick.runtime.private import ray_is_on_loopback

HEAD = "node:__internal_head__"  # a resource that only the head has

_MOST_THREADS = 16  # steps are too small to keep more busy
_UNLIMITED = 1 << 20
_SETTLING_SECONDS = 2


class Nodes(NamedTuple):
    cpus: int  # of each
    gpus: int
    most: int = 1


class Share(NamedTuple):
    """What one worker gets."""

    cpus: int
    gpus: float


class Capacity(NamedTuple):
    nodes: list[Nodes]

    @classmethod
    def of_ray(cls, with_gpus: bool = True) -> "Capacity":
        """CPUs that a service or another job holds are not counted, but for a node's last one, which is waited for."""
        listed = [node for node in ray.nodes() if node["Alive"]]
        alive = {node["NodeID"]: shape_of(node["Resources"]) for node in listed}
        free = _free_cpus({node: cpus for node, (cpus, _) in alive.items()})
        nodes = [Nodes(min(cpus, max(1, free[node])), gpus) for node, (cpus, gpus) in alive.items()]
        workers = Counter(alive[node["NodeID"]] for node in listed if HEAD not in node["Resources"])
        nodes += [Nodes(*shape, most) for shape, most in nodes_to_come(autoscaler_config(), workers).items()]
        return cls(nodes if with_gpus and _gpus_are_usable() else [own._replace(gpus=0) for own in nodes])

    @property
    def gpus(self) -> int:
        return sum(nodes.gpus * nodes.most for nodes in self.nodes)

    def room(self, gpu_share: float = 1, cpus: int = 1) -> int:
        """How many workers fit. Where there are GPUs, each needs its share of one."""
        return sum(
            nodes.most * min(nodes.cpus // cpus, nodes.gpus * int(1 / gpu_share + 1e-3) if self.gpus else _UNLIMITED)
            for nodes in self.nodes
        )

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
    """Free the memory that a private Ray's workers hold after preparing a log. Training cannot reuse them."""
    if ray_is_on_loopback():
        last_task = ray.remote(max_calls=1)(lambda: None)
        ray.get([last_task.remote() for _ in range(int(ray.cluster_resources().get("CPU", 0)))])


def _free_cpus(cpus: dict[str, int]) -> dict[str, int]:
    """Tasks that have just ended take a moment to give theirs back."""
    deadline = time.monotonic() + _SETTLING_SECONDS
    while True:
        available = cluster_state.available_resources_per_node()
        free = {node: int(available.get(node, {}).get("CPU", 0)) for node in cpus}
        if free == cpus or time.monotonic() > deadline:
            return free
        time.sleep(0.05)


def _gpus_are_usable() -> bool:
    """Ray counts GPUs that a CPU build of PyTorch cannot use. On a cluster, this node says nothing of the others."""
    if not (ray_is_on_loopback() and ray.cluster_resources().get("GPU")):
        return True
    import torch

    return torch.cuda.is_available()
