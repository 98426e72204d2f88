"""The Serve application."""

import zlib
from collections.abc import Mapping
from typing import Any

from ray import serve

from nextclick.errors import UserError, parsed
from nextclick.online.events import EventLog, log_path
from nextclick.online.options import OnlineOptions
from nextclick.online.update import State
from nextclick.recommender.folder import load
from nextclick.recommender.versions import read_current
from nextclick.runtime.capacity import HEAD
from nextclick.serving.access import TOKEN_VARIABLE, ApiToken
from nextclick.serving.catalogue import read_catalogue
from nextclick.serving.options import ServeOptions, Service
from nextclick.serving.replica import Replica
from nextclick.storage.paths import PathLike, locate

NAME = "nextclick"
LOGGING = {"log_level": "WARNING", "enable_access_log": False}
_AUTOSCALING = {"target_ongoing_requests": 8, "upscale_delay_s": 5, "look_back_period_s": 10, "metrics_interval_s": 2}


def application(arguments: dict[str, Any]) -> serve.Application:
    """For a Serve config. Its arguments are `model` and the options of `nextclick serve`."""
    if (token := ApiToken.from_environment()) is None:
        raise UserError(f"Other machines can reach a cluster: set {TOKEN_VARIABLE} to a secret that clients must send")
    options = dict(arguments)
    if "model" not in options:
        raise UserError("The application's args need a model: the folder, at a path that every node sees.")
    return on_any_node(service_of(options.pop("model"), options), token)


def on_any_node(service: Service, token: ApiToken | None) -> serve.Application:
    """Replicas take a CPU each, wherever there is one. What they share stays on the head."""
    on_head = {"resources": {HEAD: 0.001}}
    return bound(service.model_copy(update={"placement": on_head}), token, {"num_cpus": 1})


def service_of(model: PathLike, options: Mapping[str, Any]) -> Service:
    resolved = dict(options)
    if resolved.get("event_log"):
        resolved["event_log"] = log_path(locate(model), resolved["event_log"]).absolute()
    of_learning = {name: resolved.pop(name) for name in OnlineOptions.model_fields if name in resolved}
    service = Service(
        model=locate(model),
        options=parsed(ServeOptions, resolved),
        learning=parsed(OnlineOptions, of_learning),
    )
    if of_learning and not service.options.online:
        raise UserError(f"Without --online, {', '.join(of_learning)} would have no effect.")
    return service


def check(service: Service) -> None:
    """Bad files fail here, in plain words, before Ray starts."""
    if service.options.online:
        State.open(service.model, read_current(service.model).version)
    else:
        load(service.model)
    if service.options.catalogue:
        read_catalogue(service.options.catalogue)
    if service.options.online:
        EventLog(log_path(service.model, service.learning.event_log)).close()


def supervisor_name(service: Service) -> str:
    """Sessions outlast a change in the number of replicas."""
    described = service.model_dump_json(exclude={"options": {"replicas", "max_replicas", "max_queue"}})
    return f"supervisor-{zlib.crc32(described.encode()):08x}"


def bound(service: Service, token: ApiToken | None, actor_options: dict[str, Any]) -> serve.Application:
    options = service.options
    scaling: dict[str, Any] = {"num_replicas": options.replicas}
    if options.max_replicas:
        limits = {"min_replicas": options.replicas, "max_replicas": options.max_replicas}
        scaling = {"autoscaling_config": _AUTOSCALING | limits}
    deployment = serve.deployment(
        Replica,
        ray_actor_options=actor_options,
        # The replica turns requests away itself, and says why. These only back it up.
        max_ongoing_requests=options.max_queue + 4096,
        max_queued_requests=4096,
        graceful_shutdown_wait_loop_s=0.1,
        health_check_period_s=1,
        logging_config=LOGGING,
        **scaling,
    )
    return deployment.bind(service, supervisor_name(service), token)
