"""The working files of a run, kept inside the model folder until the model is published."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from nextclick.errors import UserError
from nextclick.recommender.versions import CURRENT, VERSIONS
from nextclick.training.phases import Job

_RUN, _LOCK = ".run", ".lock"


@dataclass(frozen=True)
class Workspace:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def scratch(self) -> Path:
        """For what a resumed run makes anew."""
        return self.path / "scratch"

    def begin(self, job: Job, resume: bool) -> None:
        """Note what the run is, or check that it is the one being resumed."""
        note = self.path / "job.json"
        identity = {"data": job.dataset.manifest.fingerprint, "model": job.model, "seed": job.seed, "refit": job.refit}
        identity |= job.settings
        if not resume:
            self.checkpoint.unlink(missing_ok=True)
            note.write_text(json.dumps(identity))
        elif changed := [key for key, value in json.loads(note.read_text()).items() if identity.get(key) != value]:
            raise UserError(f"Cannot resume: the interrupted run differs in {', '.join(changed)}.")


@contextmanager
def workspace(out: Path, resume: bool) -> Iterator[Workspace]:
    """Only a checkpoint outlasts a failed run."""
    is_new = not out.exists()
    if not is_new and (not out.is_dir() or not _is_ours(out)):
        raise UserError(f"{out} exists and is not a model folder. Choose another --out.")
    space = Workspace(out / _RUN)
    if resume and not space.checkpoint.exists():
        raise UserError(f"{out} has no interrupted run to resume.")
    lock = FileLock(out / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(f"Another run is training into {out}.") from error
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error.strerror}.") from error
    try:
        shutil.rmtree(space.scratch, ignore_errors=True)
        space.scratch.mkdir(parents=True)
        yield space
        space.checkpoint.unlink(missing_ok=True)
    finally:
        shutil.rmtree(space.scratch if space.checkpoint.exists() else space.path, ignore_errors=True)
        (out / _LOCK).unlink(missing_ok=True)
        lock.release()
        if is_new:
            with suppress(OSError):  # it is no longer empty
                out.rmdir()


def _is_ours(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    return CURRENT in names or names <= {_RUN, _LOCK, VERSIONS}
