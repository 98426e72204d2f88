"""Runs each row of the table of accuracy in docs/benchmarks.md, and writes its figure there.

Arguments choose rows: each is a regular expression for "SPLIT OPTIONS".
"""

import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from runs import row, split_folder, train

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
ROW = re.compile(r"^\| ([\w-]+) \| `([^`]+)` \| (\S+@\d+) / (\S+@\d+) \| ([^|]*) \|", re.MULTILINE)


def figures(split: str, options: str, metrics: list[str]) -> str:
    folder = split_folder(split)
    log, test = folder / "train.parquet", folder / "test.parquet"
    if split == "gowalla-users":
        log, test, options = folder / "checkins.parquet", None, f"{options} --session-gap 24h --no-clean"
    with TemporaryDirectory() as out:
        scored = train(log, Path(out), f"--model {options}", test, with_memory=False).card.test
    return " / ".join(f"{100 * scored.metrics[name]:.2f}" for name in metrics)


def record(key: tuple[str, ...], ours: str) -> None:
    page = PAGE.read_text()
    start, end = next(found.span(5) for found in ROW.finditer(page) if found.groups()[:4] == key)
    PAGE.write_text(page[:start] + ours + page[end:])


if __name__ == "__main__":
    for split, options, *metrics, _ in ROW.findall(PAGE.read_text()):
        if any(re.search(pattern, f"{split} {options}") for pattern in sys.argv[1:] or [""]):
            ours = figures(split, options, metrics)
            record((split, options, *metrics), ours)
            row(split, options, " / ".join(metrics), ours)
