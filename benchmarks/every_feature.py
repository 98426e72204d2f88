"""Each command with the default model: typed, called from Python on a Ray that is up, and submitted as a job."""

import os
import re
import sys
import time
from contextlib import chdir
from pathlib import Path

import nextclick
from measure import Measurement, measure, measure_call
from nextclick.runtime.session import ray_session
from runs import command, row

ROOT = Path(__file__).parents[1]


def features(log: Path, scratch: Path, only: re.Pattern) -> None:
    model = scratch / "model"
    cases = {  # arguments of the command, and the same call in Python
        "inspect": ([log], None),
        "prepare": ([log, "--out", "OUT"], lambda out: nextclick.prepare(log, out)),
        "train": ([log, "--out", model], lambda out: nextclick.train(log, model)),
        "evaluate": ([model, log], lambda out: nextclick.evaluate(model, log)),
        "recommend": (
            [model, "--sessions", log, "--out", "OUT"],
            lambda out: nextclick.recommend_to_file(model, log, out),
        ),
        "compare": (
            [log, "--models", "gru,item-knn", "--out", "OUT"],
            lambda out: nextclick.compare(log, "gru,item-knn", out),
        ),
        "tune": ([log, "--trials", 4, "--out", "OUT"], lambda out: nextclick.tune(log, out, trials=4)),
        "replay": ([log, "--out", "OUT"], lambda out: nextclick.replay(log, out)),
        "versions": ([model], None),
        "rollback": ([model, 1], lambda out: nextclick.rollback(model, 1)),
    }
    found: dict[str, dict[str, Measurement]] = {name: {} for name in cases}

    def fresh() -> Path:
        return scratch / f"{time.time_ns()}.parquet"

    for name, (arguments, _) in cases.items():
        if only.search(f"{name} command"):
            found[name]["command"] = command(name, *(fresh() if word == "OUT" else word for word in arguments))
        if (
            only.search(f"{name} job")
            and "RAY_API_SERVER_ADDRESS" in os.environ
            and (ROOT / f"jobs/{name}.py").exists()
        ):
            job = [sys.executable, f"jobs/{name}.py", *(fresh() if word == "OUT" else word for word in arguments)]
            submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--working-dir", ".", "--"]
            with chdir(ROOT):
                found[name]["job"] = measure([*submit, *job], None)
    with ray_session():
        for name, (_, call) in cases.items():
            if call and only.search(f"{name} python"):
                found[name]["python"] = measure_call(call, fresh())

    row("Feature", "Command, s", "GB", "Python, s", "GB", "Job, s")
    for name, runs in filter(lambda pair: pair[1], found.items()):
        cells = [
            (f"{run.seconds:.1f}", run.gigabytes) if (run := runs.get(way)) else ("", "")
            for way in ("command", "python", "job")
        ]
        row(f"`{name}`", *cells[0], *cells[1], cells[2][0])
