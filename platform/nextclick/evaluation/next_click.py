"""Next-item evaluation: every click after a session's first is a target, ranked among the whole catalogue."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from nextclick.evaluation.breakdown import CUTOFF, LENGTH, POPULARITY, REPEAT, RESAMPLED
from nextclick.evaluation.metrics import Tally
from nextclick.evaluation.protocol import BATCH, Questions
from nextclick.recommender.scoring import rank
from nextclick_models.contract import Model
from nextclick_models.sessions import UNKNOWN, Ints, Prefixes

_REPEAT_CLICKS = 200  # how far back a repeat is looked for


class Examples(Questions):
    protocol = "each next click, ranked among the whole catalogue; ties rank last; unknown targets are misses"

    def __len__(self) -> int:
        return sum(-(-shard.examples // self.stride) for shard in self.shards)  # with `half`, at most

    def batches(self) -> Iterator[tuple[Prefixes, Ints]]:
        step = BATCH * self.stride
        for shard in self.shards:
            prefixes, targets = self.sessions(shard).examples()
            for start in range(0, len(targets), step):
                rows = slice(start, start + step, self.stride)
                yield prefixes[rows], targets[rows]

    def tally(self, model: Model, cutoffs: Sequence[int], worker: int = 0, workers: int = 1) -> Tally:
        tally, clicks = Tally.empty(min(max(cutoffs), model.item_count), model.item_count), model.clicks.cpu().numpy()
        for prefixes, targets in islice(self.batches(), worker, None, workers):
            ranks = tally.add(rank(model, prefixes, tally.depth + 1), targets)
            hits = (ranks > 0) & (ranks <= CUTOFF)
            items, owner = prefixes.latest(_REPEAT_CLICKS).flat_items()
            keys = {
                RESAMPLED: prefixes.starts,  # the same for a session's examples
                LENGTH: prefixes.lengths,
                POPULARITY: np.where(targets == UNKNOWN, 0, clicks[targets]),
                REPEAT: np.bincount(owner[items == targets[owner]], minlength=len(targets)),
            }
            tally.slices.add(keys, hits, hits / np.maximum(ranks, 1))
        return tally
