"""A Ray cluster of two machines that reach only each other. Their Python has the dependencies, but not nextclick."""

import os
import re
import secrets
import subprocess
import sysconfig
import venv
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from runtime.machine import ADDRESS, PATIENCE_SECONDS, Machine, new_machine

ROOT = Path(__file__).parents[2]
CONFIG = yaml.safe_load((ROOT / "cluster.yaml").read_text())
SECOND_ADDRESS = "192.0.2.2"
API_TOKEN = "key"
_QUIET = {
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "disabled://",
    "RAY_enable_metrics_collection": "0",
}
_QUICK_TO_NOTICE = {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "0"}


@dataclass
class Cluster:
    head: Machine
    second: Machine
    python: Path
    variables: dict[str, str]

    def start(self, machine, *arguments):
        command = machine.inside(self.python, *arguments)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL, "text": True}
        return subprocess.Popen(command, env=self.variables, cwd=ROOT, **options)

    def run(self, machine, *arguments):
        return finished(self.start(machine, *arguments))

    def submit(self, script, *arguments):
        job = [
            "--working-dir",
            ".",
            '--runtime-env-json={"excludes": ["tests"]}',
            "--",
            "python",
            f"jobs/{script}.py",
            *map(str, arguments),
        ]
        return self.start(
            self.head, "-m", "ray.scripts.scripts", "job", "submit", "--address=http://127.0.0.1:8265", *job
        )

    def job(self, script, *arguments):
        return finished(self.submit(script, *arguments))


def finished(process):
    output = process.communicate(timeout=PATIENCE_SECONDS)[0]
    return process.returncode, output


@contextmanager
def two_nodes(folder):
    """Each has two CPUs and one logical GPU. `head.ray_files` is a different folder on each."""
    venv.create(folder / "python", symlinks=True)
    [packages] = (folder / "python").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))  # whose own .pth files are not read
    (packages / "garbage.pth").write_text("import gc; gc.set_threshold(100_000)")  # a hundred processes start sooner
    with new_machine(folder / "head") as head, head.neighbour(folder / "second", SECOND_ADDRESS) as second:
        (head.home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud it is on
        variables = dict(re.findall(r"--env (\w+)=(\S+)", " ".join(CONFIG["docker"]["run_options"])))
        variables |= _QUIET | _QUICK_TO_NOTICE
        variables |= {
            "PATH": f"{folder}/python/bin:{os.environ['PATH']}",
            "HOME": str(head.home),
            "RAY_TMPDIR": str(head.ray_files),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "NEXTCLICK_API_TOKEN": API_TOKEN,
        }
        cluster = Cluster(head, second, folder / "python/bin/python", variables)
        for machine, options in [
            (head, ["--head", f"--node-ip-address={ADDRESS}", "--dashboard-host=127.0.0.1"]),
            (second, [f"--address={ADDRESS}:6379", f"--node-ip-address={SECOND_ADDRESS}"]),
        ]:
            sizes = ["--num-cpus=2", "--num-gpus=1", "--object-store-memory=200000000"]
            status, output = cluster.run(machine, "-m", "ray.scripts.scripts", "start", *options, *sizes)
            assert status == 0, output
        yield cluster
