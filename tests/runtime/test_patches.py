"""Ray's private parts: where they may be used, and that each patched one still does what the patch assumes."""

import ast
import inspect
from pathlib import Path

import pytest
from ray import _raylet
from ray._private import auto_init_hook, log, node, services, worker
from ray.dashboard import agent
from ray.data._internal.execution.streaming_executor import StreamingExecutor

from nextclick.runtime.patches import core

ROOT = Path(__file__).parents[2]
PATCHES = ROOT / "platform/nextclick/runtime/patches"
SOURCES = sorted(path for root in ("platform", "models", "jobs") for path in (ROOT / root).rglob("*.py"))

# For each patch, the code in Ray that looks its target up when it runs, and how.
USES = {
    "emit": (log.generate_logging_config, "PlainRayHandler()"),
    "print_to_stdstream": (worker.listen_error_messages, "print_to_stdstream("),
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": (_raylet, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER"),
    "ENABLE_RAY_CLUSTER": (services.get_node_ip_address, "ray_constants.ENABLE_RAY_CLUSTER"),
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": (worker, "if ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV"),
    "start_api_server": (node.Node.start_head_processes, "self.start_api_server("),
    "start_monitor": (node.Node.start_head_processes, "self.start_monitor("),
    "get_dashboard_dependency_error": (services.start_raylet, "utils.get_dashboard_dependency_error() is not None"),
    "start_raylet": (node.Node.start_ray_processes, "self.start_raylet("),
    "ConsolePopen": (services.start_ray_process, "ConsolePopen("),
    "kill_all_processes": (worker.shutdown, "_global_node.kill_all_processes("),
}


@pytest.mark.parametrize("patch", [*core.QUIET, *core.PRIVATE_START, *core.PRIVATE_STOP], ids=lambda patch: patch.name)
def test_a_patch_replaces_what_ray_uses_and_gives_it_back(patch):
    user, use = USES[patch.name]
    assert use in (Path(user.__file__).read_text("latin-1") if user is _raylet else inspect.getsource(user))
    before = getattr(patch.owner, patch.name)
    assert callable(before) == callable(patch.value)
    with core.applied([patch]):
        assert getattr(patch.owner, patch.name) is patch.value
    assert getattr(patch.owner, patch.name) is before


def test_a_target_that_has_moved_is_an_error():
    with pytest.raises(AttributeError), core.applied([core.Patch(worker, "has_moved", None)]):
        pass


def test_the_other_targets():
    assert "if enable_auto_connect" in inspect.getsource(auto_init_hook.auto_init_ray)
    assert "force" in inspect.signature(StreamingExecutor.shutdown).parameters
    assert "self._ray_params.runtime_env_agent_port" in inspect.getsource(node.Node.start_raylet)
    reported = {value for name, value in vars(agent).items() if name.endswith("_PORT_NAME")}
    assert reported == set(core._AGENT_PORTS)


def dotted_names(source):
    """Of what is imported, of attributes, and of text that is only such a name."""
    for part in ast.walk(ast.parse(source)):
        if isinstance(part, ast.Import):
            yield from (alias.name for alias in part.names)
        elif isinstance(part, ast.ImportFrom):
            yield from (f"{part.module}.{alias.name}" for alias in part.names)
        elif isinstance(part, ast.Attribute):
            yield ast.unparse(part)
        elif isinstance(part, ast.Constant) and isinstance(part.value, str) and " " not in part.value:
            yield part.value


def private_parts(source):
    def is_private(name):
        root, *rest = name.split(".")
        return root == "ray" and any(word.startswith("_") or word == "experimental" for word in rest)

    return set(filter(is_private, dotted_names(source)))


@pytest.mark.parametrize(
    "source",
    [
        "from ray._private import state",
        "from ray.serve.context import _get_global_client",
        "def f():\n    import ray.train.v2._internal.util",
        "from ray.experimental import internal_kv",
        "ray._private.worker.global_worker",
        "import_module('ray.data._internal')",
    ],
)
def test_a_private_part_is_recognised(source):
    assert private_parts(source)


def test_only_the_patches_use_private_parts():
    users = {path for path in SOURCES if private_parts(path.read_text())}
    assert {path.parent for path in users} == {PATCHES}, users
    assert len(list(PATCHES.rglob("*.py"))) <= 3


def test_no_source_imports_unittest():
    assert [path for path in SOURCES if any(n.startswith("unittest") for n in dotted_names(path.read_text()))] == []
