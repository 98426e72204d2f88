"""Times a RecBole model on a split folder and prints the figures as JSON. Run it with RecBole's own interpreter."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, get_dataloader
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed

DATASET = "split"
WARM_UP_STEPS = 2
EVALUATION_BATCHES = 3
_MOST_SCORES = 2 * 10**8
SINGLE_PREDICTIONS = 200
TOP = 20


def write_interactions(split: Path) -> list[int]:
    """Write both parts as one RecBole file, test last, and return each part's number of examples."""
    train, test = (duckdb.read_parquet(str(split / f"{name}.parquet")).df() for name in ("train", "test"))
    clicks = pd.concat([train, test], keys=["train", "test"])
    interactions = {
        "user_id:token": clicks.index.get_level_values(0) + clicks.session_id.astype(str).to_numpy(),
        "item_id:token": clicks.item_id.to_numpy(),
        "timestamp:float": range(len(clicks)),
    }
    Path(DATASET).mkdir()
    pd.DataFrame(interactions).to_csv(Path(DATASET, f"{DATASET}.inter"), sep="\t", index=False)
    return [len(part) - part.session_id.nunique() for part in (train, test)]


def configure(model: str, train_examples: int, test_examples: int) -> Config:
    shares = [train_examples - 0.5, 0, test_examples + 0.5]  # RecBole rounds the test share down
    settings = {
        "data_path": ".",
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "eval_args": {"split": {"RS": shares}, "group_by": "none", "order": "TO", "mode": "full"},
        "embedding_size": 100,
        "hidden_size": 100,
        "train_batch_size": 512,
        "loss_type": "CE",
        "train_neg_sample_args": None,
        "topk": [TOP],
        "valid_metric": f"MRR@{TOP}",
    }
    return Config(model=model, dataset=DATASET, config_dict=settings)


def training_rate(trainer: Trainer, loader: torch.utils.data.DataLoader, steps: int) -> float:
    examples = 0

    def counted() -> Iterator[Interaction]:
        nonlocal examples
        for batch in islice(loader, steps or None):
            examples += len(batch)
            yield batch

    trainer._train_epoch(islice(loader, WARM_UP_STEPS), 0)
    start = time.perf_counter()
    trainer._train_epoch(counted(), 0)
    return examples / (time.perf_counter() - start)


def evaluation_rate(trainer: Trainer, loader: torch.utils.data.DataLoader) -> float:
    start = time.perf_counter()
    trainer.evaluate(loader, load_best_model=False)
    return len(loader.dataset) / (time.perf_counter() - start)


@torch.no_grad()
def prediction_milliseconds(model: torch.nn.Module, examples: Interaction) -> float:
    model.eval()
    seconds = []
    for row in range(min(SINGLE_PREDICTIONS, len(examples))):
        session = examples[row : row + 1]
        start = time.perf_counter()
        model.full_sort_predict(session.to(model.device)).topk(TOP).indices.tolist()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def prepare_only(log: Path) -> dict[str, float]:
    """From its own kind of file to the examples of three periods."""
    Path(DATASET).mkdir()
    columns = 'session_id AS "user_id:token", item_id AS "item_id:token", timestamp AS "timestamp:float"'
    duckdb.read_csv(str(log)).project(columns).write_csv(f"{DATASET}/{DATASET}.inter", sep="\t")
    config, start = configure("SRGNN", 92, 8), time.perf_counter()
    create_dataset(config).build()
    return {"preparation_seconds": time.perf_counter() - start}


def run(split: Path, name: str, steps: int) -> dict[str, float]:
    config = configure(name, *write_interactions(split))
    init_seed(config["seed"], config["reproducibility"])
    start = time.perf_counter()
    train, _, test = create_dataset(config).build()
    train_loader = get_dataloader(config, "train")(config, train, None, shuffle=True)
    preparation_seconds = time.perf_counter() - start

    sample = test.copy(
        test.inter_feat[: min(EVALUATION_BATCHES * config["eval_batch_size"], _MOST_SCORES // train.item_num)]
    )
    test_loader = get_dataloader(config, "test")(config, sample, None, shuffle=False)
    model = get_model(name)(config, train).to(config["device"])
    trainer = Trainer(config, model)
    figures = {
        "threads": torch.get_num_threads(),
        "preparation_seconds": preparation_seconds,
        "epoch_examples": len(train),
        "train_examples_per_second": training_rate(trainer, train_loader, steps),
        "evaluation_examples_per_second": evaluation_rate(trainer, test_loader),
        "prediction_milliseconds": prediction_milliseconds(model, test.inter_feat),
    }
    trainer.tensorboard.close()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="a folder with train.parquet and test.parquet")
    parser.add_argument("--steps", type=int, default=100, help="training steps to time; 0 is a whole epoch")
    parser.add_argument("--model", default="SRGNN")
    parser.add_argument("--prepare-only", action="store_true", help="of a generated CSV log, in place of a folder")
    arguments = parser.parse_args()
    del sys.argv[1:]  # RecBole would read them as settings
    split = arguments.split.resolve()
    # RecBole writes its logs and checkpoints into the working folder.
    with TemporaryDirectory() as scratch, chdir(scratch), redirect_stdout(sys.stderr):
        figures = prepare_only(split) if arguments.prepare_only else run(split, arguments.model, arguments.steps)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
