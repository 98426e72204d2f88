"""Starting and stopping a server."""

import http.client
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import ray
from ray import serve as ray_serve

from nextclick.errors import UserError
from nextclick.recommender.folder import load
from nextclick.runtime.session import ray_session
from nextclick.serving.access import ApiToken, Endpoint, choose_endpoint
from nextclick.serving.proxy import serve_variables
from nextclick.serving.replica import Replica

READY_TIMEOUT_SECONDS = 60


def serve(model: Path, *, host: str = "127.0.0.1", port: int = 8000, address: str | None = None) -> None:
    """Print the URL once the server is ready, and serve until Ctrl-C or SIGTERM."""
    with running(model, host=host, port=port, address=address) as url, suppress(KeyboardInterrupt):
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            print(url, flush=True)
            while True:
                time.sleep(3600)
        finally:
            signal.signal(signal.SIGTERM, previous)


@contextmanager
def running(model: Path, *, host: str = "127.0.0.1", port: int = 8000, address: str | None = None) -> Iterator[str]:
    """Serve a model folder for the length of the block, and yield the base URL. Port 0 picks a free one."""
    token = ApiToken.from_environment()
    endpoint = choose_endpoint(host, port, token)
    load(model)  # a bad folder fails here, in plain words, before Ray starts
    with ray_session(address):
        # A Serve that is already up keeps its own host and port, which may be public.
        if ray_serve.status().proxies:
            raise UserError("Ray Serve is already running on this Ray; stop it first, or use another Ray")
        try:
            _deploy(Path(model).resolve(), endpoint, token)
            _wait_until_ready(endpoint)
            yield endpoint.url
        finally:
            ray_serve.shutdown()


def _deploy(model: Path, endpoint: Endpoint, token: ApiToken | None) -> None:
    logging_config = {"log_level": "WARNING", "enable_access_log": False}
    ray_serve.start(
        http_options={"host": endpoint.host, "port": endpoint.port},
        logging_config=logging_config,
        controller_options={"runtime_env": {"env_vars": serve_variables(endpoint.host)}},
    )
    this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}  # the one that has the model folder
    deployment = ray_serve.deployment(
        Replica,
        ray_actor_options={"num_cpus": 0, "label_selector": this_node},
        max_ongoing_requests=256,
        graceful_shutdown_wait_loop_s=0.1,
        logging_config=logging_config,
    )
    ray_serve.run(deployment.bind(model, token), name="nextclick")


def _wait_until_ready(endpoint: Endpoint) -> None:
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
