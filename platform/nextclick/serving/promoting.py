"""Ending an experiment. The winner becomes a version of the main model's folder, which running servers follow."""

from contextlib import ExitStack
from typing import Literal
from uuid import uuid4

from nextclick.errors import UserError
from nextclick.evaluation.breakdown import BREAKDOWN
from nextclick.online.links import Links
from nextclick.recommender.contest import read_contest
from nextclick.recommender.folder import load, naming_damage, version_files, write_version
from nextclick.recommender.removing import remove_expired
from nextclick.recommender.reports import keep_report, renumbered, show_report
from nextclick.recommender.stored import Files, StoredVersion
from nextclick.recommender.versions import (
    ONLINE,
    REPORT,
    Current,
    Promotion,
    locked,
    read_current,
    read_item_table,
    trained_version,
    version_folder,
    write_current,
)
from nextclick.serving.forgetting import finish_forgetting, share_forgotten
from nextclick.storage.files import write_whole, writing_to
from nextclick.storage.paths import Location, PathLike, locate
from nextclick.training.coverage import COVERAGE


def promote(
    model: PathLike, challenger: PathLike | None = None, *, winner: Literal["challenger", "main"] = "challenger"
) -> int:
    """Give all visitors the winner of an experiment, and return its version in the folder `model`.

    `challenger` is by default the one that `serve --online` last had. A running server follows, and online learning
    goes on from where the winner stood. `rollback` to the version that it replaced undoes it.
    """
    if winner not in ("challenger", "main"):
        raise UserError(f"The winner is 'challenger' or 'main', not {winner!r}.")
    folder = locate(model).resolve()
    read_current(folder)
    if (challenger := challenger or Links.read(folder).challenger) is None:
        raise UserError(f"{folder} has not been served with --online and a --challenger. Name the challenger's folder.")
    if (other := locate(challenger).resolve()) == folder:
        raise UserError("A model cannot be its own challenger.")
    read_current(other)
    finish_forgetting(folder)
    share_forgotten([folder, other])

    with writing_to(folder), ExitStack() as stack:
        locks = {one: stack.enter_context(locked(one)) for one in sorted([folder, other], key=str)}
        if not read_contest(folder, other).is_open:
            raise UserError(f"The experiment with {other} is over already. Train a new challenger to start another.")
        current = read_current(folder)
        if winner == "challenger":
            current = _with_challenger(folder, current, other)
        ended = Promotion(challenger=str(other), challenger_base=read_current(other).base, version=current.base)
        write_current(folder, current.model_copy(update={"promotions": [*current.promotions, ended]}), locks[folder])
        show_report(folder)
        remove_expired(folder)
    return current.version


def _with_challenger(folder: Location, current: Current, challenger: Location) -> Current:
    """Copies its current version, with its place in the event log. Nothing is committed yet."""
    theirs = read_current(challenger)
    winner = load(challenger, theirs.version)  # a damaged one must not become current
    latest = StoredVersion(challenger, theirs.version)
    trained = StoredVersion(challenger, trained_version(challenger, theirs.version))
    with naming_damage(latest):
        files = {name: trained.whole(name) for name in (COVERAGE, BREAKDOWN) if name in trained}
        files |= {name: latest.whole(name) for name in latest.parts}
    of_training = {name: getattr(trained.card, name) for name in ("test", "rule", "epochs", "seconds")}
    origin = {"promoted_from": str(challenger), "trained_at": trained.card.trained_at or trained.card.published}
    if not winner.item_table.has_catalogue and (catalogue := read_item_table(folder, current.version)).has_catalogue:
        # It was served with the main model's, and without that it would offer what is sold out.
        stocked = winner.with_catalogue(catalogue.renumbered([]))
        files |= version_files(stocked.model, stocked.item_table, stocked.users.ids)
    card = winner.card.model_copy(update={"events": None, "held_back": None} | of_training | origin)
    version = write_version(folder, card, Files(files), current)
    if (report := version_folder(challenger, trained.version) / REPORT).exists():
        keep_report(folder, version, renumbered(report.read_bytes(), trained.version, version))

    copies = {
        kind: _copy(challenger, getattr(theirs.consumer, kind), folder, kind) for kind in ("reservoir", "waiting")
    }
    consumers = current.learning.consumers | {version: theirs.consumer.model_copy(update=copies)}
    learning = current.learning.model_copy(update={"consumers": consumers, "accuracy": theirs.learning.accuracy})
    return current.switched_to(version, base=version).model_copy(update={"latest": version, "learning": learning})


def _copy(source: Location, name: str | None, target: Location, kind: str) -> str | None:
    if not (name and (source / ONLINE / name).exists()):
        return None
    (target / ONLINE).mkdir(exist_ok=True)
    write_whole(target / ONLINE / (copy := f"{kind}-{uuid4().hex}.parquet"), (source / ONLINE / name).read_bytes())
    return copy
