"""The `nextclick` command."""

import gc
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from nextclick.cli import commands, keeping, serving
from nextclick.cli.demo import demo
from nextclick.cli.inspect import inspect
from nextclick.cli.recommend import recommend
from nextclick.cli.results import results
from nextclick.errors import UserError
from nextclick.version import __version__

app = typer.Typer(
    help="A click log in, a next-item recommender out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo, inspect, commands.prepare, commands.train, commands.tune, commands.evaluate, commands.compare),
    *(recommend, serving.serve, serving.deploy, serving.versions, serving.rollback, serving.export),
    *(results, keeping.promote, keeping.forget, keeping.expire),
    commands.replay,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nextclick {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that clean-up runs
    import_module("nextclick.runtime.garbage")
    try:
        app()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python would look through all of PyTorch and Ray for garbage as it ends
