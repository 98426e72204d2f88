"""Importing this makes the process look for garbage less often. It is for the command and for a private Ray's workers.

At Python's usual threshold, collections take a seventh of the time that importing PyTorch does.
"""

import gc

gc.set_threshold(100_000)
