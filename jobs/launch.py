"""Runs a command from this clone, on a cluster that need not have nextclick installed."""

import sys
from pathlib import Path


def launch(command: str) -> None:
    root = Path(__file__).resolve().parents[1]
    sys.path[:0] = [str(root / "platform"), str(root / "models")]  # the command sends both on to the workers
    from nextclick.cli.main import main

    sys.argv[:1] = ["nextclick", command]
    main()
