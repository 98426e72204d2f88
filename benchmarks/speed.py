"""Training and recommending on diginetica, beside RecBole's SR-GNN in the same run. Use a quiet machine."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import nextclick
from latency import batch_rate, call_milliseconds, split_prefixes
from peer import run_recbole
from runs import row, split_folder, train

LESSR = "--model lessr --set dim=32 --set layers=ESES"
SR_GNN = "--model sr-gnn --set dim=100"
EPOCHS = {
    "SR-GNN, d = 100, default": SR_GNN,
    "SR-GNN, d = 100, full softmax": f"{SR_GNN} --set loss=full",
    "LESSR, d = 32, 4 layers, default": LESSR,
    "LESSR, d = 32, 4 layers, full softmax": f"{LESSR} --set loss=full",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-steps", type=int, default=100, help="RecBole's steps to time; 0 is a whole epoch")
    parser.add_argument("--only", choices=["papers", "two-stage"])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models, for serving.py")
    arguments = parser.parse_args()
    split = split_folder("diginetica")
    peer = run_recbole(split, "--steps", arguments.peer_steps)
    rate, evaluation, call = (
        peer[key] for key in ("train_examples_per_second", "evaluation_examples_per_second", "prediction_milliseconds")
    )
    epoch_seconds = peer["epoch_examples"] / rate

    row("Training", "Examples a second", "Times RecBole", "Peak GB")
    row("RecBole's SR-GNN", f"{rate:,.0f}", 1, f"{peer['peak_bytes'] / 1e9:.1f}")
    with TemporaryDirectory() as scratch:
        out = arguments.keep or Path(scratch)
        if arguments.only != "two-stage":
            for name, options in EPOCHS.items():
                one_epoch = f"{options} --set batch_size=512 --set epochs=1 --no-refit --test-share 0"
                run = train(split / "train.parquet", out / options.split()[1], one_epoch)
                ours = run.card.epochs[0].examples / run.card.epochs[0].seconds
                row(name, f"{ours:,.0f}", f"{ours / rate:.1f}", f"{run.peak_bytes / 1e9:.1f}")
        if arguments.only in (None, "two-stage"):
            run = train(split / "train.parquet", out := out / "two-stage")
            model, prefixes = nextclick.load(out), split_prefixes(split)
            one, many = call_milliseconds(model, prefixes), batch_rate(model, prefixes)
            row("two-stage", "Ours", "RecBole's SR-GNN", "Ratio")
            row(
                "Whole command / one epoch, s",
                f"{run.seconds:.0f}",
                f"{epoch_seconds:.0f}",
                f"{run.seconds / epoch_seconds:.2f}",
            )
            row("Peak GB", f"{run.peak_bytes / 1e9:.1f}", f"{peer['peak_bytes'] / 1e9:.1f}", "")
            row("One call, ms", f"{one:.2f}", f"{call:.2f}", f"{one / call:.2f}")
            row("Sessions a second", f"{many:,.0f}", f"{evaluation:,.0f}", f"{many / evaluation:.1f}")


if __name__ == "__main__":
    main()
