"""Patches of Ray's core. Each names its target, so a Ray that has moved one fails to start."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import psutil
import ray
from ray import _raylet
from ray._private import auto_init_hook, log, node, ray_constants, services, utils, worker

from nextclick.runtime.environment import attributes
from nextclick.runtime.ports import free_port

raylet: Any = _raylet  # its stubs lack what is used here

_AGENT_PORTS = raylet.METRICS_AGENT_PORT_NAME, raylet.METRICS_EXPORT_PORT_NAME, raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME
_start_raylet: Any = node.Node.start_raylet


class Patch(NamedTuple):
    owner: object
    name: str
    value: object


def _do_nothing(*_args: object, **_kwargs: object) -> None:
    pass


def _start_raylet_with_ports(self: Any, *args: object, **kwargs: object) -> None:
    """Reports what a minimal agent would, that it has no ports, and chooses the other agent's for it."""
    for name in _AGENT_PORTS:
        raylet.persist_port(self._session_dir, self._node_id, name, -1)
    self._ray_params.runtime_env_agent_port = free_port("127.0.0.1")
    _start_raylet(self, *args, **kwargs)


QUIET = (
    # Ray's libraries reset their log levels when imported, so levels would not do.
    Patch(log.PlainRayHandler, "emit", _do_nothing),
    # The raylet's notices are printed, not logged.
    Patch(worker, "print_to_stdstream", _do_nothing),
    # The handler prints a native stack trace on a plain SIGTERM.
    Patch(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
)

PRIVATE_START = (
    # Ray read these two from the environment when it was imported, which the user's program may have done. The first
    # would bind it to every interface; with the second, workers under `uv run` would download a new environment.
    Patch(ray_constants, "ENABLE_RAY_CLUSTER", False),
    Patch(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    # Without a dashboard, this server only gathers usage statistics, and probes cloud metadata addresses for them even
    # when they are off.
    Patch(node.Node, "start_api_server", _do_nothing),
    # The autoscaler would serve metrics to anyone on this machine, and the node's agent would take commands to run as
    # jobs, each on the fixed port that a user's own Ray needs. In a minimal install, the agent has no server.
    Patch(node.Node, "start_monitor", _do_nothing),
    Patch(utils, "get_dashboard_dependency_error", ImportError),
    # The raylet aborts unless its two agents have reported their ports within 15 s. No setting lengthens that, and on
    # a busy machine their imports take longer.
    Patch(node.Node, "start_raylet", _start_raylet_with_ports),
    # A SIGTERM to the program's process group must leave Ray up while the program cleans up. Only on Linux do the
    # daemons die with the program without being in its group.
    Patch(services, "ConsolePopen", partial(services.ConsolePopen, start_new_session=psutil.LINUX)),
)

PRIVATE_STOP = (
    # It would orphan workers that are still starting. The caller kills the daemons, with all their children.
    Patch(node.Node, "kill_all_processes", _do_nothing),
)


@contextmanager
def applied(patches: Iterable[Patch]) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, value in patches:
            stack.enter_context(attributes(owner, **{name: value}))
        yield


def forbid_implicit_start() -> None:
    """A Ray Data or Serve thread that outlives its Ray would start a default one, which calls other hosts."""
    auto_init_hook.enable_auto_connect = False


def reload_authentication() -> None:
    """Ray caches the mode and the token for the life of the process, and each private Ray has a token of its own."""
    raylet.Config.initialize("")
    raylet.AuthenticationTokenLoader.instance().reset_cache()


def disconnect() -> None:
    """An interrupted Ray Data execution lives on in a thread, whose next call would wait for a Ray that has gone."""
    try:
        if executors := sys.modules.get("ray.data._internal.execution.streaming_executor"):
            for thread in threading.enumerate():
                if isinstance(thread, executors.StreamingExecutor):
                    thread.shutdown(force=True)
    finally:
        ray.shutdown()
