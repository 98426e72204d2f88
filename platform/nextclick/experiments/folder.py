"""A comparison's folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from nextclick.errors import UserError

RESULTS = "comparison.json"
TRAINED = "models"
_SCRATCH = ".compare-"


@contextmanager
def comparison_scratch(out: Path) -> Iterator[Path]:
    """A working folder inside `out`, where workers on other nodes can see it."""
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in out.iterdir() if not path.name.startswith(_SCRATCH)}
        if RESULTS not in names and names - {TRAINED}:
            raise UserError(f"{out} exists and is not a comparison. Choose another --out.")
        scratch = TemporaryDirectory(prefix=_SCRATCH, dir=out)
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error.strerror}.") from error
    try:
        yield Path(scratch.name)
    finally:
        scratch.cleanup()
        if is_new:
            with suppress(OSError):  # it is no longer empty
                out.rmdir()
