"""The Ray Data stage that builds batches and summaries while the model trains."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import ray.data
import safetensors.numpy

from nextclick.datasets.batches import Work
from nextclick_models.sessions import Arrays

_BLOCK_BYTES = 4 << 20
_AHEAD_BYTES = 96 << 20


def feed_on_ray(build: Callable[[Work], Iterable[Arrays]], work: Sequence[Work]) -> Iterator[Arrays]:
    if not work:
        return
    shared = ray.put((build, work))

    def build_piece(rows: pa.Table) -> Iterator[pa.Table]:
        build, work = ray.get(shared)
        for index in rows["id"].to_pylist():
            for arrays in build(work[index]):
                yield pa.table({"arrays": pa.array([safetensors.numpy.save(arrays)], pa.large_binary())})

    pieces = ray.data.range(len(work), override_num_blocks=len(work))
    # Training workers hold every CPU, so a stage that asked for one would never run.
    stage = pieces.map_batches(build_piece, batch_size=None, batch_format="pyarrow", num_cpus=0, concurrency=1)
    stage.context.target_max_block_size = _BLOCK_BYTES
    stage.context.execution_options.preserve_order = True
    stage.context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=_AHEAD_BYTES
    )
    for block in stage.iter_batches(batch_size=None, batch_format="pyarrow"):
        for row in block["arrays"]:
            yield safetensors.numpy.load(row.as_py())
