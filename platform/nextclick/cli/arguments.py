"""Arguments that several commands take."""

from typing import Annotated

from typer import Argument, Option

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
NewVersion = Annotated[
    str, Option("--out", metavar="MODEL", help="The model folder. One that exists gets a new version.")
]
CatalogueFile = Annotated[
    str | None, Option(metavar="FILE", help="A product feed or a table of items, which is stored with the result.")
]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
