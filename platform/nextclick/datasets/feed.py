"""The Ray Data stage that builds batches and summaries while the model trains."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import ray
import safetensors.numpy

from nextclick_models.sessions import Arrays

_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class RayFeed:
    """Builds `width` pieces of work at a time, one such window ahead of its reader.

    One long execution would be simpler, but Ray Data's scheduler spins on a whole core while it waits for a reader.
    """

    width: int = 1

    def __call__[Work](self, build: Callable[[Work], Iterable[Arrays]], work: Sequence[Work]) -> Iterator[Arrays]:
        windows = (work[start : start + self.width] for start in range(0, len(work), self.width))
        with ThreadPoolExecutor(1) as background:
            launched = (background.submit(_build_window, build, window) for window in windows)
            pending = next(launched, None)
            while pending:
                blocks = pending.result()
                pending = next(launched, None)
                while blocks:
                    for row in ray.get(blocks.pop(0))["arrays"]:
                        yield safetensors.numpy.load(row.as_py())


def _build_window[Work](build: Callable[[Work], Iterable[Arrays]], window: Sequence[Work]) -> list[ray.ObjectRef]:
    import ray.data

    def build_pieces(rows: pa.Table) -> Iterator[pa.Table]:
        for index in rows["piece"].to_pylist():
            for arrays in build(window[index]):
                yield pa.table({"arrays": pa.array([safetensors.numpy.save(arrays)], pa.large_binary())})

    pieces = ray.data.from_items([{"piece": index} for index in range(len(window))], override_num_blocks=len(window))
    # Training workers hold every CPU, so a stage that asked for one would never run.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    stage = pieces.map_batches(build_pieces, batch_size=None, batch_format="pyarrow", num_cpus=0, label_selector=here)
    stage.context.target_max_block_size = _BLOCK_BYTES
    stage.context.execution_options.preserve_order = True
    return stage.to_arrow_refs()
