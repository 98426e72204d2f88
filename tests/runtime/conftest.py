from collections.abc import Iterator
from pathlib import Path

import pytest

from runtime.machine import Machine, new_machine


@pytest.fixture
def machine(tmp_path: Path) -> Iterator[Machine]:
    with new_machine(tmp_path) as machine:
        yield machine
