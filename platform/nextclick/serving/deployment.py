"""A server that belongs to a cluster, and outlives the program that starts it."""

from typing import Any

import ray
from ray import serve as ray_serve
from ray.serve.context import _get_global_client

from nextclick.errors import UserError
from nextclick.recommender.versions import CURRENT
from nextclick.runtime.session import cluster_address, ray_session
from nextclick.runtime.visibility import require_visible
from nextclick.serving.access import ApiToken, choose_endpoint, require_allowed
from nextclick.serving.app import LOGGING, NAME, check, on_any_node, service_of
from nextclick.serving.server import wait_until_ready
from nextclick.storage.files import writing_to
from nextclick.storage.paths import PathLike


def deploy(
    model: PathLike, *, host: str = "127.0.0.1", port: int = 8000, address: str | None = None, **options: Any
) -> str:
    """Start serving on a cluster, or replace what was deployed there, and return the URL on this node.

    `options` are as for `serve`.
    """
    token, service = ApiToken.from_environment(), service_of(model, options)
    wanted = require_allowed(host, port, token)
    if not (cluster_address(address) or ray.is_initialized()):
        raise UserError("Deploying needs a cluster: give --address, or submit jobs/deploy.py. Or else use `serve`.")
    with writing_to(service.model):
        check(service)
    with ray_session(address):
        require_visible([service.model / CURRENT, *filter(None, [service.options.catalogue])])
        if client := _get_global_client(raise_if_no_controller_running=False):
            running = client.http_config
            if running.host != wanted.host or port not in (0, running.port):
                raise UserError(
                    f"Ray Serve is already listening on {running.host} port {running.port}. Give those as --host and "
                    "--port, or stop it with `serve shutdown`."
                )
            endpoint = require_allowed(running.host, running.port, token)
        else:
            endpoint = choose_endpoint(host, port, token)
            ray_serve.start(http_options={"host": endpoint.host, "port": endpoint.port}, logging_config=LOGGING)
        ray_serve.run(on_any_node(service, token), name=NAME)
        wait_until_ready(endpoint)
    return endpoint.url
