from collections import Counter

import numpy as np
import pytest

from nextclick.datasets.batches import BatchBuilder, feed_in_process, plan_epoch
from nextclick.datasets.feed import RayFeed
from nextclick_models.graphs.lossless import lessr_graphs
from support import cycle_sessions, write_dataset


def as_pairs(prefixes):
    return {"prefixes": [tuple(prefixes.items[a:b]) for a, b in zip(prefixes.starts, prefixes.ends, strict=True)]}


def examples_of(dataset, plan, run_length=1, rank=0, workers=1):
    batches = feed_in_process(BatchBuilder(dataset, as_pairs, 100, run_length, rank, workers), plan)
    return [list(zip(batch["prefixes"], batch["targets"], strict=True)) for batch in batches]


def literal_examples(dataset, shards):
    examples = Counter()
    for sessions in map(dataset.sessions, shards):
        for start, end in zip(sessions.offsets, sessions.offsets[1:], strict=False):
            examples.update((tuple(sessions.items[start:at]), sessions.items[at]) for at in range(start + 1, end))
    return examples


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "data", cycle_sessions(500), shard_sessions=37)


@pytest.mark.parametrize(("run_length", "workers"), [(1, 1), (8, 1), (1, 3)])
def test_an_epoch_has_every_example_once_and_equal_steps_on_all_workers(dataset, run_length, workers):
    shards = dataset.manifest.periods["train"].shards
    plan = plan_epoch(shards, [], 0, 50, seed=1)
    shares = [examples_of(dataset, plan, run_length, rank, workers) for rank in range(workers)]
    assert {len(share) for share in shares} == {sum(pool.steps for pool in plan)}
    assert Counter(pair for share in shares for batch in share for pair in batch) == literal_examples(dataset, shards)


def test_the_seed_alone_decides_the_order(dataset):
    shards = dataset.manifest.periods["train"].shards
    first, again, other = (examples_of(dataset, plan_epoch(shards, [], 0, 50, seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_later_period_is_mixed_with_as_many_earlier_examples(dataset):
    train, later = (dataset.manifest.periods[name] for name in ("train", "validation"))
    plan = plan_epoch(later.shards, train.shards, 1.0, 50, seed=1)
    seen = Counter(pair for batch in examples_of(dataset, plan) for pair in batch)
    assert literal_examples(dataset, later.shards) <= seen
    assert seen.total() == pytest.approx(2 * later.examples, rel=0.15)


def test_ray_data_builds_the_batches_that_one_process_would(local_ray, tmp_path):
    dataset = write_dataset(tmp_path / "data", cycle_sessions())
    shards = dataset.manifest.periods["train"].shards
    plan = [pool for seed in range(3) for pool in plan_epoch(shards, [], 0, 100, seed)]
    build = BatchBuilder(dataset, lessr_graphs, 20, 1, rank=1, workers=2)
    np.testing.assert_equal(list(RayFeed(width=2)(build, plan)), list(feed_in_process(build, plan)))
