"""Each trained version keeps its report. The model folder's own is a copy of the current one's."""

from nextclick.recommender.removing import readable_cards
from nextclick.recommender.versions import REPORT, locked, read_current, trained_version, version_folder
from nextclick.storage.files import write_whole
from nextclick.storage.paths import Location


def store_report(folder: Location, version: int, page: bytes) -> None:
    """Keep a trained version's report, and show it if that version or one of its updates is current."""
    with locked(folder):
        keep_report(folder, version, page)
        show_report(folder)


def renumbered(page: bytes, old: int, new: int) -> bytes:
    """A report for a version's copy. The patterns hold tags, which a shop's own text in the page cannot."""
    for place in b"<title>Version %d ", b'<span id="version">%d</span>':
        page = page.replace(place % old, place % new)
    return page


def keep_report(folder: Location, version: int, page: bytes) -> None:
    """The caller holds the lock."""
    _adopt_report(folder)
    write_whole(version_folder(folder, version) / REPORT, page)


def show_report(folder: Location) -> None:
    """After a change of the current version. The caller holds the lock. No report is better than another model's."""
    _adopt_report(folder)
    own = version_folder(folder, trained_version(folder, read_current(folder).version)) / REPORT
    if own.exists():
        write_whole(folder / REPORT, own.read_bytes())
    else:
        (folder / REPORT).unlink(missing_ok=True)


def _adopt_report(folder: Location) -> None:
    """Format 1 has one report, which is that of its latest training run."""
    known = readable_cards(folder)
    trained = [version for version, card in known.items() if not (card.base or card.events)]
    if not (trained and (folder / REPORT).exists()):
        return
    if not any((version_folder(folder, version) / REPORT).exists() for version in known):
        write_whole(version_folder(folder, trained[-1]) / REPORT, (folder / REPORT).read_bytes())
