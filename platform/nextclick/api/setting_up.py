"""The first steps of every run that trains."""

from collections.abc import Iterator
from contextlib import contextmanager

from nextclick.api.arguments import Obtain
from nextclick.datasets.folder import Dataset
from nextclick.runtime.capacity import Capacity
from nextclick.runtime.session import cluster_address, ray_session
from nextclick.runtime.visibility import await_a_node, require_shared_folder
from nextclick.storage.paths import Location
from nextclick.training.progress import Progress, Watcher, progress_bars


@contextmanager
def set_up(
    obtain: Obtain, out: Location, scratch: Location, address: str | None, progress: bool, workers: int = 1
) -> Iterator[tuple[Dataset, Watcher]]:
    """Runs the block on a Ray that has room for the workers, and whose nodes all see the data and `out`."""
    with progress_bars(progress) as watcher:
        watcher(Progress(activity="connect to Ray" if cluster_address(address) else "start Ray"))
        with ray_session(address, min_cpus=workers):
            if gpus := Capacity.of_ray().share(workers).gpus:
                watcher(Progress(activity="wait for a GPU"))
                await_a_node(gpus)
            require_shared_folder(out)
            dataset = obtain(scratch / "dataset", watcher)
            watcher(Progress(activity="data", result=dataset.describe()))
            yield dataset, watcher
