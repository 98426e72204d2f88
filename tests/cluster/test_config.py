from collections import Counter
from copy import deepcopy

import pytest
from ray.autoscaler._private.util import prepare_config, validate_config

from cluster.nodes import CONFIG, ROOT
from nextclick.cli.main import app
from nextclick.errors import UserError
from nextclick.runtime.autoscaler import nodes_to_come
from nextclick.runtime.capacity import Capacity, NodeType, Share


def test_cluster_yaml_fits_rays_schema_and_opens_nothing():
    config = prepare_config(deepcopy(CONFIG))
    validate_config(config)
    assert "0.0.0.0" not in str(config)
    assert "--env RAY_AUTH_MODE=token" in config["docker"]["run_options"]
    assert all(kind["node_config"]["SecurityGroupIds"] for kind in config["available_node_types"].values())


def test_the_autoscalers_nodes_count_before_they_start():
    config = prepare_config(deepcopy(CONFIG))
    assert nodes_to_come(config, Counter()) == {(8, 1): 8}
    config["available_node_types"]["plain"] = {"resources": {"CPU": 32}, "max_workers": 5}
    assert nodes_to_come(config | {"max_workers": 10}, Counter({(8, 1): 3})) == {(8, 1): 5, (32, 0): 2}
    assert nodes_to_come({}, Counter({(8, 1): 3})) == {}


def test_each_job_runs_the_command_of_its_name():
    commands = {command.callback.__name__ for command in app.registered_commands}
    scripts = {path.stem: path.read_text() for path in (ROOT / "jobs").glob("*.py") if path.stem != "launch"}
    assert {"prepare", "train", "tune", "compare", "replay", "recommend", "deploy"} <= scripts.keys() <= commands
    assert all(text.endswith(f'launch("{name}")\n') for name, text in scripts.items())


def test_capacity_goes_by_the_shape_of_nodes():
    capacity = Capacity([NodeType(cpus=8, gpus=0), NodeType(cpus=8, gpus=1, max_nodes=4), NodeType(cpus=2, gpus=4)])
    assert [capacity.room(share) for share in (1, 0.5, 0.3, 0.1)] == [6, 10, 14, 34]
    assert [capacity.share(workers) for workers in (4, 5, 6)] == [Share(8, 1), Share(2, 1), Share(1, 1)]
    with pytest.raises(UserError, match="has room for 6"):
        capacity.share(7)
    assert Capacity([NodeType(3, 0), NodeType(3, 0)]).share_among(3) == Share(1, 0)
