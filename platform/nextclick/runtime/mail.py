"""Short messages between the processes of a run. They pass through Ray's own store: an actor would cost a process."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import uuid4

from ray.experimental import internal_kv

_NAMESPACE = "nextclick"
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Mailbox:
    """For many writers and one reader. Each writer's messages keep their order."""

    name: str = field(default_factory=lambda: uuid4().hex)

    def post(self, text: str) -> None:
        key = f"{self.name}/{time.time_ns()}-{uuid4().hex[:8]}"
        internal_kv._internal_kv_put(key, text.encode(errors="surrogateescape"), namespace=_NAMESPACE)

    def take(self) -> list[str]:
        texts = []
        for key in sorted(internal_kv._internal_kv_list(f"{self.name}/", namespace=_NAMESPACE)):
            texts.append(internal_kv._internal_kv_get(key, namespace=_NAMESPACE).decode(errors="surrogateescape"))
            internal_kv._internal_kv_del(key, namespace=_NAMESPACE)
        return texts

    def wait(self) -> list[str]:
        while not (texts := self.take()):
            time.sleep(_POLL_SECONDS)
        return texts

    @contextmanager
    def relayed_to(self, reader: Callable[[str], object]) -> Iterator[None]:
        finished = threading.Event()

        def relay() -> None:
            last_look = False
            while not last_look:
                last_look = finished.wait(_POLL_SECONDS)
                for text in self.take():
                    reader(text)

        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
