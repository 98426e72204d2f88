"""What a cluster's autoscaler may start. Ray has no call for it, so this reads its monitor's config."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml

NodeShape = tuple[int, int]  # a node's CPUs and GPUs

_OPTION = "--autoscaling-config="


def shape_of(resources: Mapping[str, float]) -> NodeShape:
    return int(resources.get("CPU", 0)), int(resources.get("GPU", 0))


def autoscaler_config() -> dict[str, Any]:
    """Empty without an autoscaler, or away from the head, where jobs run."""
    ours = f"--gcs-address={ray.get_runtime_context().gcs_address}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if ours in words and (paths := [word.removeprefix(_OPTION) for word in words if word.startswith(_OPTION)]):
            return yaml.safe_load(Path(paths[0]).expanduser().read_bytes())
    return {}


def nodes_to_come(config: Mapping[str, Any], workers: Counter[NodeShape]) -> Counter[NodeShape]:
    """Beyond the `workers` that are up. Where the limit on all of them binds, the largest come first."""
    allowed: Counter[NodeShape] = Counter()
    for name, kind in config.get("available_node_types", {}).items():
        if name != config["head_node_type"]:
            allowed[shape_of(kind.get("resources", {}))] += kind.get("max_workers", config["max_workers"])
    coming: Counter[NodeShape] = Counter()
    for shape, count in sorted((allowed - workers).items(), key=lambda pair: pair[0][::-1], reverse=True):
        coming[shape] = min(count, config["max_workers"] - workers.total() - coming.total())
    return +coming
