"""What a run tells whoever is watching it, and how that travels from a worker to the terminal."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from rich import progress as bars
from rich.console import Console

_POLL_SECONDS = 0.2


class Progress(BaseModel, frozen=True):
    activity: str
    done: int = 0
    total: int | None = None
    result: str | None = None  # set when the activity has ended


Watcher = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    pass


@dataclass(frozen=True)
class ProgressFile:
    """One JSON line for each report. Workers share a folder with the driver; an actor would cost a process."""

    path: Path

    def write(self, progress: Progress) -> None:
        with self.path.open("a") as file:
            file.write(progress.model_dump_json() + "\n")

    @contextmanager
    def relayed_to(self, watcher: Watcher) -> Iterator[None]:
        self.path.write_text("")
        finished = threading.Event()

        def relay() -> None:
            with self.path.open() as file:
                pending, last_look = "", False
                while not last_look:
                    last_look = finished.wait(_POLL_SECONDS)
                    *lines, pending = (pending + file.read()).split("\n")
                    for line in lines:
                        watcher(Progress.model_validate_json(line))

        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()


@contextmanager
def progress_bars(shown: bool = True) -> Iterator[Watcher]:
    """A live bar on standard error where that is a terminal, and a line for each finished activity."""
    console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, soft_wrap=True)
    columns: list[str | bars.ProgressColumn] = [
        bars.SpinnerColumn(),
        "{task.description}",
        bars.BarColumn(),
        bars.TaskProgressColumn(),
    ]
    live = console.is_terminal and shown
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=not live) as display:

        def show(progress: Progress) -> None:
            if not display.tasks or display.tasks[0].description != progress.activity:
                for task in display.task_ids:
                    display.remove_task(task)
                display.add_task(progress.activity, total=progress.total)
                if not live and progress.total is None and progress.result is None:
                    console.print(f"{progress.activity} ...")
            if progress.result is None:
                display.update(display.task_ids[0], completed=progress.done)
            else:
                console.print(f"{progress.activity}: {progress.result}")

        yield show
