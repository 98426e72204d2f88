"""Which of the online updates stay on disk."""

from collections.abc import Mapping
from datetime import datetime

from nextclick.recommender.card import ModelCard
from nextclick.recommender.folder import remove_version
from nextclick.recommender.versions import ONLINE, cards, read_current
from nextclick.storage.paths import Location

_PERIODS = {"%F %H": 6, "%F": 3}  # the latest hours and days whose first update is kept


def surplus(published: Mapping[int, datetime], keep_versions: int) -> set[int]:
    kept = set(sorted(published)[-keep_versions:])
    for period, count in _PERIODS.items():
        firsts = {published[version].strftime(period): version for version in sorted(published, reverse=True)}
        kept.update(sorted(firsts.values())[-count:])
    return published.keys() - kept


def prune_folder(folder: Location, keep_versions: int) -> None:
    """Trained versions always stay, as do the current one and the one that it replaced. The caller holds the lock."""
    current = read_current(folder)
    known = {version: card for version, card in cards(folder).items() if isinstance(card, ModelCard)}
    updates = {version: card.published for version, card in known.items() if card.events and card.published}
    for version in surplus(updates, keep_versions) - {current.version, known[current.version].previous}:
        remove_version(folder, version)
    for path in (folder / ONLINE).glob("*.parquet*"):
        is_ours = path.name.lstrip(".").startswith(("reservoir-", "waiting-"))
        if is_ours and path.name not in (current.learning.reservoir, current.learning.waiting):
            path.unlink()
