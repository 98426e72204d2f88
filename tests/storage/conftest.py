import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from uuid import uuid4

import httpx
import pytest

from nextclick.storage.paths import locate
from support import eventually

_PORTS = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    """SeaweedFS, on loopback, at the endpoint that tests/conftest.py has put in the environment."""
    if not (weed := shutil.which("weed")):
        pytest.skip("needs SeaweedFS's weed on PATH")
    folder, endpoint = tmp_path_factory.mktemp("s3"), os.environ["AWS_ENDPOINT_URL"]
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in _PORTS}
    options = ports | {
        "s3.port": endpoint.rpartition(":")[2],
        "s3.port.iceberg": 0,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "master.telemetry": "false",
        "master.raftHashicorp": "true",  # which elects itself at once
        "master.electionTimeout": "1s",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 100,
        "filer.localSocket": folder / "filer",
        "s3.localSocket": folder / "s3",
    }
    command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            eventually(lambda: _answers(endpoint) or server.poll() is not None)
            assert server.poll() is None, (folder / "log").read_text()
            from pyarrow.fs import FileSystem

            FileSystem.from_uri("s3://shop?allow_bucket_creation=true")[0].create_dir("shop")
            yield
        finally:
            server.kill()


def _answers(endpoint):
    try:
        return httpx.get(endpoint, trust_env=False).status_code < 500
    except httpx.TransportError:
        return False


@pytest.fixture
def s3(s3_server):
    return locate(f"s3://shop/{uuid4().hex}")


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    return tmp_path if request.param == "disk" else request.getfixturevalue("s3")
