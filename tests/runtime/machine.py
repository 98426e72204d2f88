"""A machine of a test's own: a network namespace with no way out, a bare environment and an empty home."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil
import pytest

from runtime.traces import beyond_loopback, calls, is_loopback

ADDRESS = "192.0.2.1"
PATIENCE_SECONDS = 400
# Both ends of the link stay inside. No hosts file knows the name, so looking it up would show as a DNS query.
_SET_UP = f"""
    hostname nextclick-test
    ip link set lo up
    ip link add name outward type veth peer name nowhere
    ip address add {ADDRESS}/24 dev outward
    ip link set outward up
    ip link set nowhere up
    echo up
    read
"""
_AS_ROOT = os.geteuid() == 0
_STRACE = ["strace", "-DD", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", "trace=connect,bind,sendto,sendmsg,sendmmsg"]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


@dataclass
class Program:
    process: subprocess.Popen[bytes]
    folder: Path

    @property
    def stdout(self) -> str:
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self) -> str:
        lines = (self.folder / "stderr").read_text().splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith("strace: "))

    def first_line(self) -> str:
        wait_until(lambda: "\n" in self.stdout or self.process.poll() is not None)
        assert self.process.poll() is None, self.stderr
        return self.stdout.splitlines()[0]

    def signal(self, number: int) -> None:
        """To the whole process group, as a terminal does."""
        os.killpg(self.process.pid, number)

    def wait(self) -> int:
        return self.process.wait(PATIENCE_SECONDS)

    def assert_kept_to_loopback(self) -> None:
        trace = (self.folder / "trace").read_text()
        assert {"bind", "connect"} <= {call.name for call in calls(trace)}, "nothing was traced"
        strays = beyond_loopback(trace)
        assert not strays, strays


class Machine:
    def __init__(self, holder: int, folder: Path, ray_files: Path) -> None:
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.ray_files = ray_files
        self._holder = holder
        self._folder = folder

    def start(self, *command: str | Path, **variables: str) -> Program:
        """Under strace, which detaches itself so that signals and the exit status are the command's own."""
        folder = self._folder / uuid4().hex
        folder.mkdir()
        variables = {"PATH": os.environ["PATH"], "HOME": str(self.home), "RAY_TMPDIR": str(self.ray_files), **variables}
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            process = subprocess.Popen(
                self.inside(*_STRACE, "-o", folder / "trace", *command),
                env=variables,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        return Program(process, folder)

    def output_of(self, *command: str | Path) -> str:
        return subprocess.check_output(self.inside(*command), text=True, timeout=PATIENCE_SECONDS)

    def public_ports(self) -> list[int]:
        rows = self.output_of("ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp").splitlines()
        assert rows, "nothing is listening"
        sockets = [row.split()[4].rpartition(":") for row in rows]
        return [int(port) for host, _, port in sockets if host == "*" or not is_loopback(host.strip("[]"))]

    def processes(self) -> list[psutil.Process]:
        network, found = Path(f"/proc/{self._holder}/ns/net").readlink(), []
        for process in psutil.process_iter(["name", "status"]):
            with suppress(OSError, psutil.Error):
                inside = Path(f"/proc/{process.pid}/ns/net").readlink() == network
                if inside and process.pid != self._holder and process.info["name"] != "strace":
                    found.append(process)
        return found

    def assert_nothing_left(self) -> None:
        left = self.processes()
        assert not left, left
        assert list(self.ray_files.iterdir()) == []
        assert list(self.home.iterdir()) == []

    def kill_all(self) -> None:
        while processes := [process for process in self.processes() if process.info["status"] != "zombie"]:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def inside(self, *command: str | Path) -> list[str | Path]:
        user = [] if _AS_ROOT else ["--user", "--preserve-credentials"]
        return ["nsenter", f"--target={self._holder}", "--net", "--uts", "--mount", "--wd=.", *user, *command]

    @contextmanager
    def neighbour(self, folder: Path, address: str) -> Iterator["Machine"]:
        """At the other end of the link. It shares all files but `ray_files`."""
        script = f"ip link set lo up; mount -t tmpfs none {self.ray_files}; echo up; read"
        with _held(
            self.inside("unshare", "--net", "--uts", "--mount", "bash", "-ec", script), folder, self.ray_files
        ) as other:
            self.output_of("ip", "link", "set", "nowhere", "netns", str(other._holder))
            other.output_of("bash", "-ec", f"ip address add {address}/24 dev nowhere; ip link set nowhere up")
            yield other


@contextmanager
def new_machine(folder: Path) -> Iterator[Machine]:
    if missing := [tool for tool in ("strace", "unshare", "nsenter", "ip", "ss") if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")
    command = [
        "unshare",
        "--net",
        "--uts",
        "--mount",
        *([] if _AS_ROOT else ["--map-root-user"]),
        "bash",
        "-ec",
        _SET_UP,
    ]
    # Ray's folder is short, for the sake of socket paths.
    with TemporaryDirectory(prefix="", dir="/tmp") as ray_files, _held(command, folder, Path(ray_files)) as machine:
        yield machine


@contextmanager
def _held(command: list, folder: Path, ray_files: Path) -> Iterator[Machine]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as holder:
        assert holder.stdout is not None
        if (answer := holder.stdout.readline().decode().strip()) != "up":
            pytest.skip(f"cannot make a network namespace: {answer}")
        machine = Machine(holder.pid, folder, ray_files)
        try:
            yield machine
        finally:
            machine.kill_all()
