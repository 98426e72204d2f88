"""Checking that a cluster's nodes see the same files as this one."""

from collections.abc import Iterable
from contextlib import suppress
from uuid import uuid4

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from nextclick.errors import UserError
from nextclick.storage.files import stamp_of, write_whole, writing_to
from nextclick.storage.paths import Location

_MOST_FILES = 50  # of a longer list, a sample is checked


def require_shared_folder(folder: Location) -> None:
    """Another node may have a folder of the same name, so a new file is the proof. An autoscaler may start a node."""
    await_a_node()
    if _other_nodes():
        probe = folder / f".probe.{uuid4().hex[:8]}"
        with writing_to(folder):
            write_whole(probe, b"")
        try:
            require_visible([probe], folder)
        finally:
            probe.unlink()


def require_visible(files: Iterable[Location], name: object = None) -> None:
    """An autoscaler may start a node for this."""
    await_a_node()
    if not _other_nodes():
        return
    files = list(files)
    sizes = {file: _size(file) for file in files[:: len(files) // _MOST_FILES + 1]}
    look = ray.remote(num_cpus=0, max_retries=0)(_first_unseen)
    answers = [look.options(scheduling_strategy=on_node(node)).remote(sizes) for node in _other_nodes()]
    for answer in answers:
        with suppress(RayError):  # that node has gone
            if unseen := ray.get(answer):
                raise UserError(
                    f"Node {unseen[0]} cannot see {name or unseen[1]}. Use a folder that every node has mounted at the "
                    "same path, or s3:// with credentials on every node."
                )


def await_a_node(gpus: float = 0) -> None:
    """Where no node that can work is up, have the autoscaler start one. Only then can it be asked what it sees."""
    if not ray.cluster_resources().get("GPU" if gpus else "CPU"):
        ray.get(ray.remote(num_cpus=1, num_gpus=gpus)(lambda: None).remote())


def notice_lost_nodes() -> None:
    """Ray lists a dead node as alive until its health checks fail, and a task for it waits as long."""
    ping = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
    pings = [ping.options(scheduling_strategy=on_node(node)).remote() for node in _other_nodes()]
    ray.wait(pings, num_returns=len(pings))


def _other_nodes() -> list[str]:
    here = ray.get_runtime_context().get_node_id()
    return [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]


def on_node(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)


def on_this_node() -> NodeAffinitySchedulingStrategy:
    """Also outside the caller's placement group, which is where a Tune trial's tasks and actors would go."""
    return on_node(ray.get_runtime_context().get_node_id())


def _size(file: Location) -> int | None:
    return stamp[1] if (stamp := stamp_of(file)) else None


def _first_unseen(sizes: dict[Location, int | None]) -> tuple[str, Location] | None:
    return next(((ray.util.get_node_ip_address(), file) for file, size in sizes.items() if _size(file) != size), None)
