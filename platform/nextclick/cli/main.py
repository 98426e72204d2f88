"""The `nextclick` command."""

import gc
import signal
import sys

import typer

from nextclick.cli import commands, serving
from nextclick.cli.demo import demo
from nextclick.cli.inspect import inspect
from nextclick.errors import UserError

_GARBAGE_THRESHOLD = 100_000  # at the usual 700, collections take much of the time that imports do

app = typer.Typer(
    help="A click log in, a next-item recommender out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo, inspect, commands.prepare, commands.train, commands.tune, commands.evaluate, commands.compare),
    *(serving.recommend, serving.serve, serving.deploy, serving.versions, serving.rollback, serving.export),
    commands.replay,
):
    app.command()(command)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that clean-up runs
    gc.set_threshold(_GARBAGE_THRESHOLD)
    try:
        app()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python would look through all of PyTorch and Ray for garbage as it ends
