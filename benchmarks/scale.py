"""Generated logs of 10 and 100 million clicks over a million items. It needs 5 GB of disk, and a quiet machine."""

import argparse
from itertools import cycle
from pathlib import Path

import pandas as pd

import nextclick
from generated import write_log
from latency import call_milliseconds, prefixes_of
from load import flat_out, request
from measure import total_pss
from nextclick.serving.server import running
from peer import run_recbole
from runs import command, row, split_folder, train

ITEMS, CLICKS = 10**6, 10**7


def preparing(folder: Path) -> None:
    small, large = (write_log(folder / f"{size // 10**6}m.csv", size, ITEMS) for size in (CLICKS, 10 * CLICKS))
    peer = run_recbole(small, "--prepare-only")
    peer_rate = CLICKS / peer["preparation_seconds"]
    row("Preparing", "Seconds", "Clicks a second", "Times RecBole", "Peak GB")
    row("RecBole, 10 million", f"{CLICKS / peer_rate:.0f}", f"{peer_rate:,.0f}", 1, f"{peer['peak_bytes'] / 1e9:.1f}")
    for log, clicks in (small, CLICKS), (large, 10 * CLICKS):
        run = command("prepare", log, "--out", folder / "dataset")
        rate = clicks / run.seconds
        cells = f"{run.seconds:.0f}", f"{rate:,.0f}", f"{rate / peer_rate:.1f}", f"{run.peak_bytes / 1e9:.1f}"
        row(f"{clicks // 10**6} million", *cells)


def preparing_one(folder: Path, clicks: int) -> None:
    """Only `prepare`, on one log, three times."""
    log = write_log(folder / f"{clicks / 10**6:g}m.csv", clicks, min(ITEMS, clicks // 10))
    row("Preparing", "Seconds", "Clicks a second")
    for _ in range(3):
        run = command("prepare", log, "--out", folder / "dataset", with_memory=False)
        row(f"{clicks:,}", f"{run.seconds:.1f}", f"{clicks / run.seconds:,.0f}")


def training(folder: Path) -> None:
    usual, large = split_folder("diginetica") / "train.parquet", write_log(folder / "10m.csv", CLICKS, ITEMS)
    row("Training", "Seconds", "Clicks a second", "Peak GB")
    for name, log, clicks in ("diginetica", usual, len(pd.read_parquet(usual))), ("million", large, CLICKS):
        run = train(log, folder / name)
        row(name, f"{run.seconds:.0f}", f"{clicks / run.seconds:,.0f}", f"{run.peak_bytes / 1e9:.1f}")


def serving(folder: Path) -> None:
    logs = {"diginetica": pd.read_parquet(split_folder("diginetica") / "test.parquet")}
    logs["million"] = pd.read_csv(folder / "10m.csv", skiprows=range(1, CLICKS - 100_000))
    row("Serving", "One Python call, ms", "Requests a second", "Failures", "GB")
    for name, clicks in logs.items():
        prefixes = prefixes_of(clicks)
        requests = cycle([request("/v1/recommend", {"items": prefix[-50:]}) for prefix in prefixes])
        with running(folder / name, port=0) as url:
            flat_out(url, requests, 1)
            result, memory = flat_out(url, requests, 5), total_pss()
        call = call_milliseconds(nextclick.load(folder / name), prefixes)
        row(name, f"{call:.2f}", f"{result.rate:,.0f}", result.failures, f"{memory / 1e9:.1f}")


if __name__ == "__main__":
    parts = {"preparing": preparing, "training": training, "serving": serving}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the logs and models, which are kept")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--prepare", type=int, metavar="CLICKS", help="only time `prepare`, on a log of this size")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.prepare:
        preparing_one(arguments.folder, arguments.prepare)
    else:
        for name in arguments.only or parts:
            parts[name](arguments.folder)
