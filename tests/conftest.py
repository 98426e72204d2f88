import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from nextclick.runtime.session import ray_session

# A test that forgets `local_ray` fails, rather than starting a default Ray, which calls other hosts.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="session")
def local_ray() -> Iterator[None]:
    with ray_session(min_cpus=2):
        yield


@pytest.fixture(scope="session")
def real_data() -> Path:
    if not os.environ.get("NEXTCLICK_DATA"):
        pytest.skip("NEXTCLICK_DATA is not set to a folder of real click logs")
    return Path(os.environ["NEXTCLICK_DATA"]).resolve()
