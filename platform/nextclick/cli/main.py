"""The `nextclick` command."""

import signal
import sys

import typer

from nextclick.cli import commands, serving
from nextclick.cli.demo import demo
from nextclick.cli.inspect import inspect
from nextclick.errors import UserError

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
    try:
        app()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
