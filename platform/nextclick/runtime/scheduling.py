"""How workers share a machine's cores with other programs."""

import os

SERVING_NICENESS = 0
TRAINING_NICENESS = 5

_SPIN_COUNT = 10_000


def thread_variables() -> dict[str, str]:
    """For workers, since OpenMP reads them when PyTorch is imported. A user's own choice stands.

    An OpenMP thread that waits for another spins before it sleeps, by default for milliseconds. On a busy machine it
    thereby holds the very core that the other thread needs. With no spinning, each of a step's many small operations
    would have to wake it.
    """
    if "OMP_WAIT_POLICY" in os.environ:
        return {"OMP_WAIT_POLICY": os.environ["OMP_WAIT_POLICY"]}
    return {"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", str(_SPIN_COUNT))}
