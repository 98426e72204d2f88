"""How progress travels from a worker to the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from nextclick.runtime.mail import Mailbox
from nextclick.training.progress import Progress, Watcher


@contextmanager
def relayed(watcher: Watcher) -> Iterator[Watcher]:
    """A watcher that can be sent to any process on Ray."""
    mailbox = Mailbox()
    with mailbox.relayed_to(lambda text: watcher(Progress.model_validate_json(text))):
        yield lambda progress: mailbox.post(progress.model_dump_json())
