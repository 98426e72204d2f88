"""Starting and stopping a server."""

import http.client
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import ray
from ray import serve as ray_serve

from nextclick.errors import UserError
from nextclick.runtime.session import ray_session
from nextclick.serving.access import ApiToken, Endpoint, choose_endpoint
from nextclick.serving.app import LOGGING, NAME, bound, check, service_of, supervisor_name
from nextclick.serving.proxy import serve_variables
from nextclick.serving.supervisor import supervisor_of
from nextclick.storage.paths import PathLike

READY_TIMEOUT_SECONDS = 60


def serve(
    model: PathLike, *, host: str = "127.0.0.1", port: int = 8000, address: str | None = None, **options: Any
) -> None:
    """Print the URL once the server is ready, and serve until Ctrl-C or SIGTERM.

    `options` are the fields of `ServeOptions` and `OnlineOptions`, such as `online=True`.
    """
    with running(model, host=host, port=port, address=address, **options) as url, suppress(KeyboardInterrupt):
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            print(url, flush=True)
            while True:
                time.sleep(3600)
        finally:
            signal.signal(signal.SIGTERM, previous)


@contextmanager
def running(
    model: PathLike, *, host: str = "127.0.0.1", port: int = 8000, address: str | None = None, **options: Any
) -> Iterator[str]:
    """Serve a model folder for the length of the block, and yield the base URL. Port 0 picks a free one."""
    token, service = ApiToken.from_environment(), service_of(model, options)
    endpoint = choose_endpoint(host, port, token)
    check(service)
    with ray_session(address):
        # A Serve that is already up keeps its own host and port, which may be public.
        if ray_serve.status().proxies:
            raise UserError("Ray Serve is already running on this Ray; stop it first, or use another Ray")
        this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}  # the one that has the model folder
        service = service.model_copy(update={"placement": {"label_selector": this_node}})
        supervisor = supervisor_of(service, supervisor_name(service))
        try:
            start_serve(endpoint)
            ray_serve.run(bound(service, token, {"num_cpus": 0, **service.placement}), name=NAME)
            wait_until_ready(endpoint)
            yield endpoint.url
        finally:
            try:
                ray_serve.delete(NAME)  # replicas finish their requests while the proxy is still up
                ray_serve.shutdown()
            finally:
                ray.kill(supervisor)


def start_serve(endpoint: Endpoint, lean: bool = True) -> None:
    ray_serve.start(
        http_options={"host": endpoint.host, "port": endpoint.port},
        logging_config=LOGGING,
        controller_options={"runtime_env": {"env_vars": serve_variables(endpoint.host, lean)}},
    )


def wait_until_ready(endpoint: Endpoint) -> None:
    """The proxy learns of the replica a moment after `serve.run` returns."""
    deadline = time.monotonic() + READY_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        # Not urllib, which would go through the user's HTTP proxy.
        connection = http.client.HTTPConnection(endpoint.url.removeprefix("http://"), timeout=READY_TIMEOUT_SECONDS)
        with closing(connection), suppress(OSError):
            connection.request("GET", "/readyz")
            if connection.getresponse().status == http.HTTPStatus.OK:
                return
        time.sleep(0.1)
    raise TimeoutError(f"{endpoint.url} was not ready after {READY_TIMEOUT_SECONDS} seconds")
