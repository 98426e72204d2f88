"""What the Ray in use can give to workers."""

import ray

from nextclick.errors import UserError
from nextclick.runtime.private import ray_is_on_loopback

_MOST_THREADS = 16  # steps are too small to keep more busy


def cpus_each(workers: int) -> int:
    """The most CPUs that each of this many workers can have."""
    nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    if workers > sum(nodes):
        raise UserError(f"--workers {workers} needs a CPU for each worker, and Ray has {sum(nodes)}.")
    return next(each for each in range(_MOST_THREADS, 0, -1) if sum(cpus // each for cpus in nodes) >= workers)


def gpu_count() -> int:
    import torch

    if ray_is_on_loopback() and not torch.cuda.is_available():  # Ray counts GPUs that a CPU build cannot use
        return 0
    return int(ray.cluster_resources().get("GPU", 0))


def retire_idle_workers() -> None:
    """Free the memory that a private Ray's workers hold after preparing a log. Training cannot reuse them."""
    if ray_is_on_loopback():
        last_task = ray.remote(max_calls=1)(lambda: None)
        ray.get([last_task.remote() for _ in range(int(ray.cluster_resources().get("CPU", 0)))])
