"""What a run tells whoever is watching it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import BaseModel
from rich import progress as bars
from rich.console import Console


class Progress(BaseModel, frozen=True):
    activity: str
    done: int = 0
    total: int | None = None
    result: str | None = None  # set when the activity has ended


Watcher = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    pass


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
