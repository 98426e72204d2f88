"""The platform knows the contract, and no model."""

import ast
from pathlib import Path

import nextclick
from nextclick_models.contract import Model
from nextclick_models.registry import MODELS, model_type

CLASSES = {kind for name in MODELS for kind in model_type(name).__mro__ if issubclass(kind, Model)} - {Model}
NAMES = {kind.__name__ for kind in CLASSES}
PACKAGES = {tuple(kind.__module__.split(".")[:2]) for kind in CLASSES}  # such as nextclick_models.mtd


def models_named_in(source):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                if tuple(path.split(".")[:2]) in PACKAGES:
                    found.append(path)
        elif isinstance(node, ast.Name) and node.id in NAMES:
            found.append(node.id)
    return found


def test_a_models_package_or_class_is_noticed():
    source = """
import nextclick_models.mtd.settings
from nextclick_models import gru, sessions
from nextclick_models.contract import Model
isinstance(model, NeuralModel)
"""
    assert models_named_in(source) == ["nextclick_models.mtd.settings", "nextclick_models.gru", "NeuralModel"]


def test_the_platform_names_no_model():
    files = list(Path(nextclick.__file__).parent.rglob("*.py"))
    assert len(files) > 100
    assert {str(file): named for file in files if (named := models_named_in(file.read_bytes()))} == {}
