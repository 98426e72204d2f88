"""Numba's cache: used where it can be, never stale, and not needed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nextclick_models

PACKAGE = Path(nextclick_models.__file__).parent

KERNEL = """
from nextclick_models.compiled import compiled
from .helper import WIDTH, scaled

@compiled()
def kernel():
    return WIDTH + scaled()
"""
HELPER = """
from nextclick_models.compiled import compiled
from toy import constants
WIDTH = constants.BASE + 1

@compiled()
def scaled():
    return 100
"""
RECOMMEND = """
import os, nextclick_models
from nextclick_models.contract import Size
from nextclick_models.registry import MODELS, model_type
from nextclick_models.sessions import Prefixes, Sessions
assert not os.access(nextclick_models.__path__[0], os.W_OK) and not os.access(os.environ["HOME"], os.W_OK)
kind = {name: model_type(name) for name in MODELS}["gru"]
model = kind(kind.settings_type())
model.grow(Size(9))
model.count(Sessions.of([[1, 2]]))
print(model.top(Prefixes.of([[1]]), 1).items.item())
"""


def python(program, folder, prefix=(), **env):
    own = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    command = [*prefix, sys.executable, "-B", "-c", program]
    return subprocess.check_output(command, cwd=folder, env=own | env, text=True).strip()


def test_the_cache_is_used_until_any_imported_file_changes(tmp_path):
    def value_and_hits():
        return python("from toy.kernel import kernel; print(kernel(), sum(kernel.stats.cache_hits.values()))", tmp_path)

    toy = tmp_path / "toy"
    toy.mkdir()
    for name, source in {"__init__": "", "constants": "BASE = 1", "helper": HELPER, "kernel": KERNEL}.items():
        (toy / f"{name}.py").write_text(source)
    assert value_and_hits() == "102 0"
    (toy / "unrelated.py").write_text("BASE = 7")
    assert value_and_hits() == "102 1"
    (toy / "constants.py").write_text("BASE = 2")
    assert value_and_hits() == "103 0"
    (toy / "helper.py").write_text(HELPER.replace("100", "200"))
    assert value_and_hits() == "203 0"


def test_nothing_is_compiled_without_the_decorator():
    assert [file.name for file in PACKAGE.rglob("*.py") if "numba" in file.read_text()] == ["compiled.py"]


def test_models_run_where_neither_the_package_nor_home_is_writable(tmp_path):
    # Root may write anywhere. In a user namespace of its own it is `nobody`, who can still read this Python.
    prefix = ["unshare", "--user"] if os.geteuid() == 0 else []
    if prefix and (not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("needs a user other than root, or user namespaces")
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [tmp_path, *tmp_path.rglob("*")]:
        path.chmod(0o555)
    assert python(RECOMMEND, tmp_path, prefix, HOME=str(tmp_path)) == "1"
