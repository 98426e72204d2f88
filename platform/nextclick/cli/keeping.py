"""The commands that change what a model folder keeps."""

import sys
from typing import Annotated, Literal

from typer import Argument, Option

import nextclick
from nextclick.cli.arguments import ModelFolder
from nextclick.cli.log_options import with_options
from nextclick.recommender.versions import Expiry, read_card, read_current
from nextclick.storage.paths import locate


def promote(
    model: ModelFolder,
    challenger: Annotated[str | None, Argument(help="Its folder. Default: the one that was last served.")] = None,
    winner: Annotated[Literal["challenger", "main"], Option(help="The arm that everyone gets.")] = "challenger",
) -> None:
    """End an experiment, and give all visitors its winner. A running server follows."""
    version = nextclick.promote(model, challenger, winner=winner)
    if winner == "main":
        print(f"The experiment is over. Everyone gets version {version} of {model}.")
        return
    replaced = read_card(locate(model), version).previous
    print(f"The challenger is now version {version} of {model}. To undo: nextclick rollback {model} {replaced}")


def forget(
    model: ModelFolder,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user; give it again for more.")] = None,
    session: Annotated[list[str] | None, Option(metavar="ID", help="A session; give it again for more.")] = None,
    event_log: Annotated[str | None, Option(metavar="FILE", help="One that the folder does not know of.")] = None,
    challenger: Annotated[str | None, Option(metavar="MODEL", help="One that the folder does not know of.")] = None,
) -> None:
    """Erase a person from the event log, the logged lists and every stored version. Works while serving."""
    erased = nextclick.forget(model, user=user or (), session=session or (), event_log=event_log, challenger=challenger)
    if erased.events or erased.lists or erased.versions:
        print(f"Erased {erased.events:,} events and {erased.lists:,} lists, and rewrote {erased.versions:,} versions.")
        print("Their share of the items' counts and of the shared weights remains until the next training run.")
    else:
        print("Nothing that is stored has this id. Check its spelling. From now on it is kept out.")
    for note in erased.notes:
        print(note, file=sys.stderr)


@with_options(limits=Expiry)
def expire(model: ModelFolder, limits: Expiry) -> None:
    """Set how long a model folder keeps its trained versions, and remove those that have expired."""
    removed = nextclick.expire(model, **limits.model_dump(exclude_unset=True))
    limits = read_current(locate(model)).expiry
    print(f"Removed versions: {', '.join(map(str, removed))}." if removed else "No version has expired.")
    print(f"{model} keeps its latest {limits.keep} trained versions, and the others for {limits.days:g} days.")
