"""The folder of a comparison or a replay."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from nextclick.errors import UserError

TRAINED = "models"
_SCRATCH = ".scratch-"


@contextmanager
def scratch_in(out: Path, results: str) -> Iterator[Path]:
    """A working folder inside `out`, where workers on other nodes can see it. `results` marks `out` as ours."""
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in out.iterdir() if not path.name.startswith(_SCRATCH)}
        if results not in names and names - {TRAINED}:
            raise UserError(f"{out} exists and is not a {Path(results).stem}. Choose another --out.")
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
