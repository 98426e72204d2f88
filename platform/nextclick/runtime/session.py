"""The Ray that a piece of work runs on."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from urllib.parse import urlsplit

from nextclick.errors import UserError
from nextclick.runtime.environment import environment
from nextclick.runtime.scheduling import thread_variables

CONNECT_TIMEOUT_SECONDS = 5


@contextmanager
def ray_session(address: str | None = None, *, min_cpus: int = 1, for_serving: bool = False) -> Iterator[None]:
    """Run the block on the Ray that is already initialised, else on the cluster at `address`, else on a private one.

    `address` defaults to RAY_ADDRESS. Only a private Ray is stopped afterwards, and only it looks at `min_cpus`,
    and at `for_serving`, with which its workers outrank those of any training on the machine.
    Unless Ray was already initialised, nothing that Ray logs or that a worker prints reaches the terminal.
    """
    import ray

    from nextclick.runtime.private import private_ray
    from nextclick.runtime.quiet import quiet_ray

    if ray.is_initialized():
        yield
        return
    address = cluster_address(address)
    chosen = _cluster(address) if address else private_ray(min_cpus, for_serving)
    with _sigterm_handler_kept(), quiet_ray(), chosen:
        yield


def cluster_address(address: str | None) -> str | None:
    address = address or os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise UserError(
            f"The address {address} is for `ray job submit` or Ray Client. Submit a script from jobs/, or run the "
            "command on a node of the cluster with --address auto."
        )
    return None if address == "local" else address or None


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    import ray

    from nextclick.runtime.patches.core import disconnect

    try:
        if address != "auto":
            _check_reachable(address)
        # So the nodes need only the dependencies, and all run the same version.
        runtime_env = {
            "py_modules": [import_module(name).__path__[0] for name in ("nextclick", "nextclick_models")],
            "excludes": ["__pycache__"],
            "env_vars": thread_variables(),
        }
        with environment(RAY_OVERRIDE_JOB_RUNTIME_ENV="1"):  # or a job's own `excludes` would be a conflict
            ray.init(address, runtime_env=runtime_env, configure_logging=False, log_to_driver=False)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot reach a Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        disconnect()


def _check_reachable(address: str) -> None:
    """Ray itself retries a dead address for minutes."""
    parts = urlsplit(f"//{address}")
    if parts.hostname is None or parts.port is None:
        raise ValueError("expected HOST:PORT")
    socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_SECONDS).close()


@contextmanager
def _sigterm_handler_kept() -> Iterator[None]:
    """`ray.init` takes over SIGTERM, and does not give it back."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)
