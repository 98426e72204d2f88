"""Keeps Ray's own messages off the terminal. Failures still arrive as exceptions."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nextclick.runtime.environment import attributes, environment
from nextclick.runtime.patches.core import QUIET, applied


@contextmanager
def quiet_ray() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(applied(QUIET))
        stack.enter_context(attributes(logging.getLogger("ray.serve"), disabled=True))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        # Ray Data reads the variable when imported, which takes too long to force on work that does not use it.
        stack.enter_context(environment(RAY_DATA_DISABLE_PROGRESS_BARS="1"))
        if data := sys.modules.get("ray.data"):
            stack.enter_context(attributes(data.DataContext.get_current(), enable_progress_bars=False))
        yield
