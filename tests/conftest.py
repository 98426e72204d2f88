import os
import shutil
import signal
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import nextclick.runtime.garbage  # noqa: F401  # as in the command

# Fixtures import Ray and Playwright themselves, so that the tests of a GPU run on a machine that has neither.
if TYPE_CHECKING:
    from playwright.sync_api import Page

# A test that forgets `local_ray` fails, rather than starting a default Ray, which calls other hosts.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.pop("RAY_ADDRESS", None)

# A shell's background jobs ignore Ctrl-C, and the tests that send it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Before Ray starts, so that its workers have them. No test can then reach any S3 but the one of tests/storage.
with socket.create_server(("127.0.0.1", 0)) as free:
    os.environ.pop("AWS_ENDPOINT_URL_S3", None)
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{free.getsockname()[1]}",
        AWS_ACCESS_KEY_ID="tests",
        AWS_SECRET_ACCESS_KEY="tests",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Files that need no shared Ray go first, since an idle one takes a twentieth of a core.

    In each group the longest go first, so that two processes end together.
    """
    longest = {"test_jobs.py", "test_manual.py", "test_commands.py", "test_live.py", "test_tune.py", "test_session.py"}
    with_ray = {item.path for item in items if "local_ray" in getattr(item, "fixturenames", ())}

    def place(item: pytest.Item) -> tuple[bool, bool]:
        return item.path in with_ray, item.path.name not in longest

    items.sort(key=place)


@pytest.fixture(scope="session")
def local_ray() -> Iterator[None]:
    from nextclick.runtime.session import ray_session
    from support import kill_one

    with ray_session(min_cpus=2):
        kill_one("log_monitor.py")  # nothing reads what it relays, and it would poll ever more files for the whole run
        yield


@pytest.fixture
def training_here(local_ray: None, monkeypatch: pytest.MonkeyPatch) -> None:
    """For tests of what `train` does before and after its worker, which takes seconds to start."""
    from nextclick.training.phases import Training

    def train(job, out, options, capacity, watcher):
        training = Training(job, watcher=watcher)
        training.publish(out, training.complete(), options.force)

    monkeypatch.setattr("nextclick.api.training.train_on_ray", train)


@pytest.fixture
def page() -> Iterator["Page"]:
    """In a real browser. The test fails if the page reports an error."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
    assert errors == []


@pytest.fixture(scope="session")
def real_data() -> Path:
    if not os.environ.get("NEXTCLICK_DATA"):
        pytest.skip("NEXTCLICK_DATA is not set to a folder of real click logs")
    return Path(os.environ["NEXTCLICK_DATA"]).resolve()
