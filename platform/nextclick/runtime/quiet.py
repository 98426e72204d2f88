"""Keeps Ray's own messages off the terminal. Failures still arrive as exceptions."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from nextclick.runtime.environment import environment


def _discard(*_args: object, **_kwargs: object) -> None:
    return None


@contextmanager
def quiet_ray() -> Iterator[None]:
    with ExitStack() as stack:
        # Ray's libraries reset their log levels when imported, so levels would not do.
        stack.enter_context(patch("ray._private.log.PlainRayHandler.emit", _discard))
        stack.enter_context(patch.object(logging.getLogger("ray.serve"), "disabled", True))
        # The raylet's notices are printed, not logged.
        stack.enter_context(patch("ray._private.worker.print_to_stdstream", _discard))
        # It prints a native stack trace on a plain SIGTERM.
        stack.enter_context(patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        # Ray Data reads the variable when imported, which takes too long to force on work that does not use it.
        stack.enter_context(environment(RAY_DATA_DISABLE_PROGRESS_BARS="1"))
        if data := sys.modules.get("ray.data"):
            stack.enter_context(patch.object(data.DataContext.get_current(), "enable_progress_bars", False))
        yield
