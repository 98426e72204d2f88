"""A Ray for one program: on loopback, behind a token of its own, and calling no other host."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from tempfile import TemporaryDirectory

import psutil
import ray

from nextclick.errors import UserError
from nextclick.runtime.environment import environment
from nextclick.runtime.patches import core as patches
from nextclick.runtime.scheduling import SERVING_NICENESS, TRAINING_NICENESS, thread_variables

_LABEL = "nextclick/private"
_PATIENCE_SECONDS = 600
_DAEMON_SECONDS = 60  # a daemon starts in a fraction of a CPU-second, and one that has crashed is waited for as long
_EXIT_SECONDS = 2  # for killed processes to go

_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds Ray's core to loopback, on Linux too
    "GLOO_SOCKET_IFNAME": "lo0" if psutil.MACOS else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_enable_metrics_collection": "0",
    "RAY_preload_python_modules": "nextclick.runtime.garbage",
    "RAY_task_events_report_interval_ms": "0",  # only the dashboard reads them
    # While training holds every CPU, Ray would end the batch-building worker after each idle second.
    "RAY_idle_worker_killing_time_threshold_ms": "600000",
    # There is no dashboard. Ray Train's placement-group cleaner would look for one, and hold up a run's end by 12 s.
    # This address cannot be parsed, so nothing is sent. A plain word would be looked up as a host.
    "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:none",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",  # a run ends at the next check
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # an actor that watches for a cloud draining the node
}

# On one machine, a process that does not answer is starved of CPU, not lost.
_TIMEOUTS = {
    "RAY_gcs_server_port_wait_time_s": str(_DAEMON_SECONDS),
    "RAY_gcs_rpc_server_connect_timeout_s": str(_DAEMON_SECONDS),
    "RAY_raylet_start_wait_time_s": str(_DAEMON_SECONDS),
    "RAY_agent_register_timeout_ms": str(1000 * _PATIENCE_SECONDS),
    "RAY_worker_register_timeout_seconds": str(_PATIENCE_SECONDS),
    "RAY_health_check_timeout_ms": str(1000 * _PATIENCE_SECONDS),
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": str(_PATIENCE_SECONDS),
}


@contextmanager
def private_ray(min_cpus: int, for_serving: bool) -> Iterator[None]:
    patches.forbid_implicit_start()
    with (
        # For the whole block: Ray Data would otherwise gather statistics in an actor, and poll for a Prometheus.
        environment(RAY_USAGE_STATS_ENABLED="0"),
        _temporary_folder() as folder,
    ):
        daemons: set[psutil.Process] = set()
        others = set(psutil.Process().children())
        try:
            try:
                _start(folder, max(min_cpus, usable_cpus()), SERVING_NICENESS if for_serving else TRAINING_NICENESS)
            except Exception as error:
                raise UserError(f"Ray cannot start: {error}") from error
            finally:
                daemons = set(psutil.Process().children()) - others
            yield
        finally:
            _stop(daemons, folder)


def ray_is_private() -> bool:
    return _LABEL in ray.get_runtime_context().get_node_labels()


def ray_is_on_loopback() -> bool:
    """True of a private Ray, in its workers too, and never of a cluster of several machines."""
    return ip_address(ray.util.get_node_ip_address()).is_loopback


def usable_cpus() -> int:
    """By cgroup and by affinity, which Ray's own count ignores."""
    import joblib

    return joblib.cpu_count()


def _temporary_folder() -> TemporaryDirectory[str]:
    """Not in TMPDIR: Ray's socket paths must fit in about a hundred bytes."""
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    try:
        return TemporaryDirectory(prefix="nextclick-", dir=parent)
    except OSError as error:
        raise UserError(f"Ray cannot start: {parent}: {error.strerror}. RAY_TMPDIR names another folder.") from error


def _start(folder: str, cpus: int, niceness: int) -> None:
    variables = _ENVIRONMENT | _TIMEOUTS | thread_variables()
    with (
        environment(**variables, RAY_worker_niceness=str(niceness), RAY_AUTH_TOKEN=secrets.token_hex(32)),
        patches.applied(patches.PRIVATE_START),
    ):
        patches.reload_authentication()
        ray.init(
            "local",
            num_cpus=cpus,
            labels={_LABEL: "true"},
            include_dashboard=False,
            configure_logging=False,
            log_to_driver=False,
            _temp_dir=folder,
        )


def _stop(daemons: set[psutil.Process], folder: str) -> None:
    """Ray's own stop orphans workers that are still starting, and misses the daemons of an interrupted start."""
    try:
        with patches.applied(patches.PRIVATE_STOP):
            patches.disconnect()
    finally:
        earlier, processes = set(psutil.pids()), set(daemons)
        for daemon in daemons:
            with suppress(psutil.NoSuchProcess):
                processes.update(daemon.children(recursive=True))
        _kill(processes)
        # A worker that started after the count has lost its parent, but its command names the folder.
        later = (process for process in psutil.process_iter(["cmdline"]) if process.pid not in earlier)
        _kill({process for process in later if folder in " ".join(process.info["cmdline"] or [])})
        patches.reload_authentication()


def _kill(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=_EXIT_SECONDS)
