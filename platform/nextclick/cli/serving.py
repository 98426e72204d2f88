"""The commands that use a trained model."""

import json
import sys
from typing import Annotated, Any

from typer import Argument, Option

import nextclick
from nextclick.cli.arguments import Address, AsJson, ModelFolder, given
from nextclick.cli.log_options import with_options
from nextclick.cli.output import card_line, print_recommendations
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions
from nextclick.online.options import OnlineOptions
from nextclick.recommender.versions import cards, read_current
from nextclick.serving.options import ServeOptions
from nextclick.storage.paths import locate

Host = Annotated[str, Option(metavar="IP", help="Any but a loopback address needs NEXTCLICK_API_TOKEN.")]
Port = Annotated[int, Option(metavar="NUMBER", help="0 picks a free one.")]


@with_options(log=LogOptions)
def recommend(
    model: ModelFolder,
    log: LogOptions,
    items: Annotated[list[str] | None, Argument(metavar="ITEM...", help="The session's clicks, oldest first.")] = None,
    k: Annotated[int, Option("-k", help="How many items.")] = 20,
    user_id: Annotated[str | None, Option(help="Whose session it is.")] = None,
    exclude_seen: Annotated[bool, Option("--exclude-seen", help="Leave out the session's own items.")] = False,
    exclude: Annotated[list[str] | None, Option(help="Leave out this item; give it again for more.")] = None,
    sessions: Annotated[
        list[str] | None, Option(metavar="LOG", help="A log, to score each of its sessions on Ray.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="With --sessions: a new .parquet or .csv file.")] = None,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Print the items most likely to come next, with their scores."""
    if sessions or out or given(log):
        if not (sessions and out) or items or user_id or as_json:
            raise UserError("Give either a session's items, or --sessions LOG with --out FILE.")
        filters: dict[str, Any] = {"exclude_seen": exclude_seen, "exclude": exclude or []}
        count = nextclick.recommend_to_file(model, sessions, out, k, address=address, **filters, **given(log))
        print(f"Wrote recommendations for {count:,} sessions to {out}")
        return
    recommender = nextclick.load(model)
    found = recommender.recommend(items or [], k, user_id=user_id, exclude_seen=exclude_seen, exclude=exclude or [])
    if as_json:
        said = {"model_version": recommender.version, "unknown_items": found.unknown_items, "fallback": found.fallback}
        print(json.dumps({"items": [item._asdict() for item in found], **said}))
        return
    if found.unknown_items:
        print(f"Not known to the model: {', '.join(found.unknown_items)}", file=sys.stderr)
    if user_id and user_id not in recommender.users.numbers:
        print(f"The model does not know the user {user_id}.", file=sys.stderr)
    if found.fallback:
        print("There is no known item to go on, so these are the most popular ones.", file=sys.stderr)
    print_recommendations(found)


@with_options(server=ServeOptions, learning=OnlineOptions)
def serve(
    model: ModelFolder,
    server: ServeOptions,
    learning: OnlineOptions,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    address: Address = None,
) -> None:
    """Answer POST /v1/recommend and take POST /v1/events until Ctrl-C."""
    print("start the server ...", file=sys.stderr)
    nextclick.serve(model, host=host, port=port, address=address, **given(server, learning))


@with_options(server=ServeOptions, learning=OnlineOptions)
def deploy(
    model: ModelFolder,
    server: ServeOptions,
    learning: OnlineOptions,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    address: Address = None,
) -> None:
    """Serve on a cluster, and return once the service is ready. It runs until `serve shutdown`."""
    print("start the service ...", file=sys.stderr)
    print(nextclick.deploy(model, host=host, port=port, address=address, **given(server, learning)))


def versions(model: ModelFolder, as_json: AsJson = False) -> None:
    """List a model folder's versions. A star marks the current one."""
    current, found = read_current(locate(model)).version, cards(locate(model))
    if as_json:
        listed = [
            {
                "version": number,
                **({"error": str(card)} if isinstance(card, UserError) else card.model_dump(mode="json")),
            }
            for number, card in found.items()
        ]
        print(json.dumps({"current": current, "versions": listed}))
        return
    for number, card in found.items():
        print(
            "*" if number == current else " ", f"{number:<6}", card if isinstance(card, UserError) else card_line(card)
        )


def rollback(
    model: ModelFolder,
    version: Annotated[int | None, Argument(help="Default: the one that the current version replaced.")] = None,
) -> None:
    """Make an earlier version current. A running server follows, and online learning goes on from it."""
    print(f"Version {nextclick.rollback(model, version)} of {model} is now current.")


def export(
    model: ModelFolder,
    out: Annotated[str, Option(metavar="FILE", help="A new .parquet file.")],
    event_log: Annotated[str | None, Option(metavar="FILE", help="Where `serve` was told to keep it.")] = None,
) -> None:
    """Write the events that `serve --online` has stored as a log that `train` reads."""
    print(f"Wrote {nextclick.export_events(model, out, event_log=event_log):,} events to {out}")
