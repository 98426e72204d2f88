"""A Ray for one program: on loopback, behind a token of its own, and calling no other host.

Ray has no public switch for some of this. Each patch names its target, so a Ray that has moved one fails to start.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from ipaddress import ip_address
from tempfile import TemporaryDirectory
from unittest.mock import DEFAULT, patch

import psutil
import ray
from ray._private import auto_init_hook, services
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

from nextclick.runtime.disconnect import disconnect
from nextclick.runtime.environment import environment

_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds Ray's core to loopback, on Linux too
    "GLOO_SOCKET_IFNAME": "lo0" if psutil.MACOS else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",  # only the dashboard reads them
    # While training holds every CPU, Ray would end the batch-building worker after each idle second.
    "RAY_idle_worker_killing_time_threshold_ms": "600000",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",  # ray.train.report() blocks until the next check
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # an actor that watches for a cloud draining the node
}


@contextmanager
def private_ray(min_cpus: int, for_serving: bool) -> Iterator[None]:
    # Otherwise a Ray Data or Serve thread that outlives the block would start a default Ray with its next call.
    auto_init_hook.enable_auto_connect = False
    with (
        # For the whole block: Ray Data would otherwise gather statistics in an actor, and poll for a Prometheus.
        environment(RAY_USAGE_STATS_ENABLED="0", RAY_worker_niceness="0" if for_serving else "5"),
        # Not TMPDIR: Ray's socket paths must fit in about a hundred bytes.
        TemporaryDirectory(prefix="nextclick-", dir=os.environ.get("RAY_TMPDIR", "/tmp")) as folder,
    ):
        daemons: set[psutil.Process] = set()
        others = set(psutil.Process().children())
        try:
            try:
                _start(folder, max(min_cpus, usable_cpus()))
            finally:
                daemons = set(psutil.Process().children()) - others
            yield
        finally:
            _stop(daemons)


def ray_is_on_loopback() -> bool:
    """True of a private Ray, in its workers too, and never of a cluster of several machines."""
    return ip_address(ray.util.get_node_ip_address()).is_loopback


def usable_cpus() -> int:
    """Ray's count heeds cgroups but not affinity."""
    count = int(get_num_cpus(override_docker_cpu_warning=True))
    return min(count, len(os.sched_getaffinity(0))) if psutil.LINUX else count


def _start(folder: str, cpus: int) -> None:
    with (
        environment(**_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32)),
        # Ray read these two from the environment when it was imported.
        patch.multiple("ray._private.ray_constants", ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        # Without a dashboard, the API server only gathers usage statistics, for which it probes cloud metadata
        # addresses even when they are off. The autoscaler and the log relay would have nothing to do.
        patch.multiple(
            "ray._private.node.Node", start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT
        ),
        # The node's agent then runs as in a minimal install, without its metrics and job servers.
        patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
        # A SIGTERM to the program's process group must leave Ray up while the program cleans up. Only on Linux do the
        # daemons die with the program without being in its group.
        patch.object(services, "ConsolePopen", partial(services.ConsolePopen, start_new_session=psutil.LINUX)),
    ):
        _reload_authentication()
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            configure_logging=False,
            log_to_driver=False,
            _temp_dir=folder,
        )


def _stop(daemons: set[psutil.Process]) -> None:
    """Ray's own stop orphans workers that are still starting, and misses the daemons of an interrupted start."""
    try:
        with patch("ray._private.node.Node.kill_all_processes"):
            disconnect()
    finally:
        processes = set(daemons)
        for daemon in daemons:
            with suppress(psutil.NoSuchProcess):
                daemon.suspend()  # so that it starts no worker after the count
                processes.update(daemon.children(recursive=True))
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=2)
        _reload_authentication()


def _reload_authentication() -> None:
    """Ray caches the mode and the token for the life of the process."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()
