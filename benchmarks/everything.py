"""Every feature through each interface, and every model, on three logs. Use a quiet machine.

Jobs are timed where RAY_API_SERVER_ADDRESS names a cluster's dashboard on this machine.
"""

import argparse
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from every_feature import features
from every_model import models
from generated import write_log
from measure import measure
from runs import command, row, split_folder

BARE_RAY = """
import ray.data
from nextclick.runtime.session import ray_session
with ray_session():
    ray.data.range(1).map_batches(lambda batch: batch).take_all()
"""
LOGS = {
    "small": lambda scratch: split_folder("raw") / "yoochoose-100k.tsv",
    "paper": lambda scratch: split_folder("yoochoose64") / "train.parquet",
    "large": lambda scratch: write_log(scratch / "large.csv", clicks=2_000_000, items=200_000, mean_length=15),
}


def fixed_costs(scratch: Path) -> None:
    bare = min((measure([sys.executable, "-c", BARE_RAY]) for _ in range(2)), key=lambda run: run.seconds)
    runs = {
        "A private Ray and an empty Ray Data job": bare,
        "`nextclick --help`": command("--help"),
        "`nextclick train` on the small log": command("train", LOGS["small"](scratch), "--out", scratch / "model"),
        "`nextclick demo`": command("demo"),
    }
    row("Fixed costs", "Seconds", "Times the first", "Peak GB")
    for name, run in runs.items():
        row(name, f"{run.seconds:.1f}", f"{run.seconds / bare.seconds:.2f}", run.gigabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument(
        "--parts", nargs="+", choices=["fixed", "features", "models"], default=["fixed", "features", "models"]
    )
    parser.add_argument(
        "--only", type=re.compile, default="", help="a pattern for models, or for rows such as 'train job'"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if "fixed" in arguments.parts:
            fixed_costs(Path(folder))
        for name in arguments.logs:
            for part in features, models:
                if part.__name__ in arguments.parts:
                    print(f"\n{part.__name__.capitalize()}, on the {name} log\n")
                    (scratch := Path(folder, name, part.__name__)).mkdir(parents=True)
                    part(LOGS[name](Path(folder)), scratch, arguments.only)


if __name__ == "__main__":
    main()
