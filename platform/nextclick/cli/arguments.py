"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel
from typer import Argument, Option

Logs = Annotated[list[Path], Argument(metavar="LOG...", help="Click logs: files, folders or globs.")]
LogsOrDataset = Annotated[list[Path], Argument(metavar="LOG...|DATASET", help="Click logs, or a prepared dataset.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder made by `nextclick train`.")]
TestLog = Annotated[Path | None, Option(help="A log to test on in place of the latest sessions; never learned from.")]
Address = Annotated[str | None, Option(help="A Ray cluster. Default: RAY_ADDRESS, or else a private local Ray.")]
Workers = Annotated[int, Option(help="Worker processes, each with one GPU where there are any.")]
Seed = Annotated[int, Option(help="Seeds every random choice.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def given(*groups: BaseModel) -> dict[str, Any]:
    return {name: value for group in groups for name, value in group.model_dump(exclude_unset=True).items()}
