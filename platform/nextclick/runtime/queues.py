"""Messages from workers to the process that started them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ray.exceptions import RayError
from ray.util.queue import Queue

from nextclick.runtime.visibility import on_this_node


@contextmanager
def local_queue() -> Iterator[Queue]:
    """On this node, so that it outlasts any worker."""
    queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": on_this_node()})
    try:
        yield queue
    finally:
        queue.shutdown(force=True)


@contextmanager
def remote_callback[T](callback: Callable[[T], object]) -> Iterator[Callable[[T], None]]:
    """A function that any process on Ray can call, to have `callback` run in a thread here. None is no message."""

    def receive(queue: Queue) -> None:
        with suppress(RayError):  # the queue has been shut down
            while (message := queue.get()) is not None:
                callback(message)

    with local_queue() as queue:
        receiver = threading.Thread(target=receive, args=[queue], daemon=True)
        receiver.start()
        try:
            yield queue.put
        finally:
            with suppress(RayError):
                queue.put(None)
            receiver.join()
