"""Arguments that several commands take."""

from typing import Annotated, Any

from pydantic import BaseModel
from typer import Argument, Option

from nextclick_models.registry import MODELS

Logs = Annotated[
    list[str], Argument(metavar="LOG...", help="Click logs: files, folders or globs, on a disk or at s3://.")
]
LogsOrDataset = Annotated[list[str], Argument(metavar="LOG...|DATASET", help="Click logs, or a prepared dataset.")]
ModelFolder = Annotated[str, Argument(metavar="MODEL", help="A folder made by `nextclick train`.")]
TestLog = Annotated[
    str | None, Option(metavar="LOG", help="A log to test on in place of the latest sessions; never learned from.")
]
Address = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="A Ray cluster, or auto. Default: RAY_ADDRESS, or else a private local Ray."),
]
Workers = Annotated[int, Option(help="Worker processes, each with one GPU where there are any.")]
NewVersion = Annotated[
    str, Option("--out", metavar="MODEL", help="The model folder. One that exists gets a new version.")
]
ModelName = Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(MODELS)}.")]
Recipe = Annotated[str, Option(metavar="NAME", help="default, or paper for the authors' loss and settings.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Refit = Annotated[bool, Option(help="Take in the validation and test periods before publishing.")]
Resume = Annotated[bool, Option("--resume", help="Go on from where an interrupted run stopped.")]
Seed = Annotated[int, Option(help="Seeds every random choice.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def given(*groups: BaseModel) -> dict[str, Any]:
    return {name: value for group in groups for name, value in group.model_dump(exclude_unset=True).items()}
