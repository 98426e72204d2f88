"""Runs RecBole in an environment of its own, since it pins an old Ray."""

import json
import os
import subprocess
import sys
import venv
from functools import cache
from pathlib import Path

from measure import measure

# DuckDB reads the Parquet files, and depends on nothing that RecBole pins.
REQUIREMENTS = ("torch==2.13.0", "recbole==1.2.1", "numpy==1.26.*", "pandas==2.2.*", "duckdb")


def run_recbole(data: Path, *options: object) -> dict[str, float]:
    """The figures that recbole_peer.py prints, with its `peak_bytes`."""
    script = Path(__file__).with_name("recbole_peer.py")
    run = measure([_peer_python(), script, data, *options])
    return {**json.loads(run.result), "peak_bytes": run.peak_bytes}


@cache
def _peer_python() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("NEXTCLICK_PEER_ENV") or caches / "nextclick" / "recbole")
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    # Needs no network once all is installed, and finishes an install that was interrupted.
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *REQUIREMENTS]
    subprocess.run(install, stdout=sys.stderr, check=True)
    return python
