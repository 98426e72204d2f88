"""Our HR@20 / MRR@20 beside the published figures. Arguments choose the runs whose description contains one."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from runs import row, train_on_split

RUNS = [  # split, options, and the published figure: for two-stage, the best by any model
    ("diginetica", "--model two-stage", "55.93 / 19.65"),
    ("yoochoose64", "--model two-stage", "72.06 / 32.61"),
    ("gowalla", "--model two-stage", "55.12 / 27.01"),
    ("diginetica", "--model two-stage --workers 2", "55.93 / 19.65"),
    ("gowalla", "--model lessr", "51.34 / 25.49"),
    ("gowalla", "--model lessr --recipe paper", "51.34 / 25.49"),
    ("diginetica", "--model sr-gnn", "50.73 / 17.59"),
    ("diginetica", "--model s-pop", "21.08 / 13.69"),
]

if __name__ == "__main__":
    row("Split", "Options", "Ours", "Published")
    for split, options, published in RUNS:
        if any(word in f"{split} {options}" for word in sys.argv[1:] or [""]):
            with TemporaryDirectory() as out:
                row(split, options, train_on_split(split, Path(out), options).accuracy(), published)
