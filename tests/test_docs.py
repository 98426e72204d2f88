import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from nextclick_models.registry import MODELS, model_type
from support import publish_small_model

DOCS = Path(__file__).parents[1] / "docs"


def test_the_worked_example_of_a_model_learns(tmp_path, monkeypatch):
    module = ModuleType("worked_example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(MODELS, "mean", "worked_example:Mean")
    exec(re.search(r"```python\n(.*?)```", (DOCS / "architecture.md").read_text(), re.DOTALL)[1], vars(module))
    assert publish_small_model(tmp_path, "mean").recommend(["010"], 1)[0].item_id == "011"


@pytest.mark.parametrize("name", MODELS)
def test_every_model_and_setting_is_in_the_manual(name):
    manual = (DOCS / "training.md").read_text() + (DOCS / "models.md").read_text()
    assert [word for word in [name, *model_type(name).settings_type.model_fields] if f"`{word}`" not in manual] == []
