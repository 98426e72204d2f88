"""Training the GRU model on one GPU, beside a plain PyTorch loop of the same shape. It needs no Ray and no data."""

import argparse
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from nextclick.datasets.folder import PERIODS, Dataset, DatasetManifest, Period, Shard
from nextclick.training.phases import Job, Training
from nextclick_models.sessions import offsets_of
from nextclick_models.training.workers import WorkerGroup
from steps import rate_of, stepper

ITEMS, SESSIONS, DIM, MAX_CLICKS = 43_000, 200_000, 100, 20  # about diginetica's


def made_up_dataset(folder: Path) -> Dataset:
    random = np.random.default_rng(0)
    offsets = offsets_of(1 + random.geometric(0.25, SESSIONS))
    items = (ITEMS ** random.random(offsets[-1])).astype(np.int32) - 1
    table = pa.table({"items": pa.ListArray.from_arrays(offsets, items), "user": np.full(SESSIONS, -1)})
    pq.write_table(table, folder / "train.parquet")
    shard = Shard(file="train.parquet", first_session=0, sessions=SESSIONS, clicks=len(items))
    periods = dict.fromkeys(PERIODS, Period(shards=[], items=ITEMS, users=0, fingerprint=""))
    periods["train"] = Period(shards=[shard], items=ITEMS, users=0, fingerprint="")
    about = {"fingerprint": "", "has_times": False, "test_is_separate": False, "options": {}, "steps": []}
    return Dataset(folder, DatasetManifest(periods=periods, **about))


def padded_batch(examples: list[tuple[np.ndarray, int]]) -> tuple[torch.Tensor, ...]:
    prefixes = [torch.from_numpy(prefix) for prefix, _ in examples]
    lengths, targets = torch.tensor(list(map(len, prefixes))), torch.tensor([target for _, target in examples])
    return pad_sequence(prefixes, batch_first=True), lengths, targets


def plain_rate(dataset: Dataset, device: torch.device, batch_size: int, seconds: float) -> float:
    """A DataLoader, padded batches, nn.GRU, the full softmax and Adam, in float32."""
    prefixes, targets = dataset.sessions(dataset.manifest.periods["train"].shards[0]).examples()
    prefixes = prefixes.latest(MAX_CLICKS)
    examples = [(prefixes.items[a:b], t) for a, b, t in zip(prefixes.starts, prefixes.ends, targets, strict=True)]
    on_gpu = device.type == "cuda"
    loader = DataLoader(
        examples, batch_size, shuffle=True, collate_fn=padded_batch, num_workers=4 if on_gpu else 0, pin_memory=on_gpu
    )
    layers = nn.ModuleList([nn.Embedding(ITEMS, DIM), nn.GRU(DIM, DIM, batch_first=True), nn.Linear(DIM, DIM)]).to(
        device
    )
    (table, gru, output), optimiser = layers, torch.optim.Adam(layers.parameters())
    batches = (batch for _ in count() for batch in loader)

    def step() -> int:
        items, lengths, targets = (part.to(device, non_blocking=True) for part in next(batches))
        last = gru(table(items))[0][torch.arange(len(items), device=device), lengths - 1]
        nn.functional.cross_entropy(output(last) @ table.weight.T, targets).backward()
        optimiser.step()
        optimiser.zero_grad()
        return len(items)

    return rate_of(step, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        dataset = made_up_dataset(Path(scratch))
        print("| Batch | Loop | Examples a second | Times the plain loop |")
        for batch_size in 512, 4096:
            plain = plain_rate(dataset, arguments.device, batch_size, arguments.seconds)
            print(f"| {batch_size} | Plain PyTorch | {plain:,.0f} | 1 |")
            for loss in "full", "sampled":
                job = Job(dataset, "gru", {"batch_size": batch_size, "loss": loss})
                training = Training(job, WorkerGroup(device=arguments.device))
                training.count("train")
                ours = rate_of(stepper(training), arguments.seconds)
                print(f"| {batch_size} | nextclick, {loss} loss | {ours:,.0f} | {ours / plain:.1f} |", flush=True)


if __name__ == "__main__":
    main()
