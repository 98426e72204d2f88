import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from nextclick.errors import UserError
from nextclick.runtime.session import cluster_address
from runtime.machine import Machine, wait_until

PROGRAM = (sys.executable, Path(__file__).with_name("programs.py"))
AGENTS = ("ray::DashboardAgent", "ray::RuntimeEnvAgent")
HOLD_AGENTS = """
import pathlib, sys, time
if any("/agent" in word for word in sys.orig_argv[:3]):
    pathlib.Path(__file__).with_name("held").touch()
    time.sleep(3600)
"""


def test_a_private_ray_is_quiet_and_leaves_no_trace(machine: Machine) -> None:
    program = machine.start(*PROGRAM, "work_twice")
    assert (program.wait(), program.stderr) == (0, "")
    assert program.stdout.splitlines() == [f"1.0 {machine.home}", "crashed", "3.0 10", "True", "True"]
    program.assert_kept_to_loopback()
    machine.assert_nothing_left()


def test_a_servers_workers_outrank_those_of_training(machine: Machine) -> None:
    program = machine.start(*PROGRAM, "print_worker_settings")
    assert program.wait() == 0, program.stderr
    training, serving = ([int(word) for word in line.split()] for line in program.stdout.splitlines())
    assert training[0] > serving[0] == 0
    assert training[1] == serving[1] < 300_000  # OpenMP's own spin count
    assert training[2] == serving[2] > 10_000  # Python's threshold for collecting garbage


def test_a_ray_starts_however_slow_its_agents_are(machine: Machine, tmp_path: Path) -> None:
    """They are held up until Ray has run a task. Unpatched, it would abort."""
    (tmp_path / "sitecustomize.py").write_text(HOLD_AGENTS)
    program = machine.start(*PROGRAM, "keep_waiting", PYTHONPATH=str(tmp_path))
    assert program.first_line().startswith("127.0.0.1:")
    assert (tmp_path / "held").exists()


@pytest.mark.parametrize(("folder", "cause"), [("absent", "No such file"), ("long" * 20, "path length")])
def test_a_ray_that_cannot_start_gives_one_message(machine: Machine, folder: str, cause: str) -> None:
    (machine.ray_files / ("long" * 20)).mkdir()
    program = machine.start(*PROGRAM, "join", "local", RAY_TMPDIR=str(machine.ray_files / folder))
    assert (program.wait(), program.stderr) == (0, "")
    [message] = program.stdout.splitlines()
    assert message.startswith("Ray cannot start: ")
    assert cause in message
    assert machine.processes() == []


def test_a_private_ray_admits_only_its_token(machine: Machine) -> None:
    address = machine.start(*PROGRAM, "keep_waiting").first_line()
    assert machine.public_ports() == []
    [raylet] = [process for process in machine.processes() if process.info["name"] == "raylet"]
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

    stranger = machine.start(*PROGRAM, "join", address, RAY_AUTH_MODE="disabled", **loopback)
    assert stranger.wait() == 0, stranger.stderr
    assert stranger.stdout.startswith(f"Cannot reach a Ray cluster at {address}")
    assert "token" in stranger.stdout

    owner = machine.start(*PROGRAM, "join", address, RAY_AUTH_TOKEN=raylet.environ()["RAY_AUTH_TOKEN"], **loopback)
    assert (owner.wait(), owner.stdout) == (0, "joined\n")
    assert raylet.is_running()


@pytest.mark.parametrize(("number", "last_words"), [(signal.SIGINT, ["KeyboardInterrupt"]), (signal.SIGTERM, [])])
def test_an_interrupted_program_leaves_nothing(machine: Machine, number: int, last_words: list[str]) -> None:
    program = machine.start(*PROGRAM, "keep_busy")
    program.first_line()
    program.signal(number)
    assert program.wait() != 0
    assert program.stderr.splitlines()[-1:] == last_words
    program.assert_kept_to_loopback()
    machine.assert_nothing_left()


def test_ctrl_c_during_the_start_leaves_nothing(machine: Machine) -> None:
    program = machine.start(*PROGRAM, "keep_busy")
    wait_until(lambda: len(machine.processes()) > 1 and any(machine.ray_files.glob("*/session_*/logs/gcs_server.out")))
    program.signal(signal.SIGINT)
    assert program.wait() != 0
    machine.assert_nothing_left()


def test_ray_dies_with_a_killed_program(machine: Machine) -> None:
    program = machine.start(*PROGRAM, "keep_waiting")
    program.first_line()
    program.process.kill()
    assert program.wait() == -signal.SIGKILL
    # Ray's two agents spend a minute trying to report the death before they follow.
    wait_until(lambda: all(process.info["name"] in AGENTS for process in machine.processes()))


@pytest.mark.parametrize("form", ["127.0.0.1:{port}", "127.0.0.1", "127.0.0.1:port"])
def test_a_bad_address_is_the_users_error(form: str) -> None:
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = form.format(port=deaf.getsockname()[1])
        code = "from nextclick.runtime.session import ray_session; ray_session().__enter__()"
        run = subprocess.run([sys.executable, "-c", code], env={"RAY_ADDRESS": address}, capture_output=True, text=True)
    assert f"UserError: Cannot reach a Ray cluster at {address}: " in run.stderr


@pytest.mark.parametrize("address", ["ray://127.0.0.1:10001", "http://127.0.0.1:8265"])
def test_an_address_for_jobs_is_explained(address: str) -> None:
    with pytest.raises(UserError, match="Submit a script"):
        cluster_address(address)
