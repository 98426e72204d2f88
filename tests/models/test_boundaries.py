"""The platform knows the contract, and no model."""

import ast
from pathlib import Path

import nextclick
from nextclick_models.contract import Model
from nextclick_models.registry import MODELS, model_type

CLASSES = {kind for name in MODELS for kind in model_type(name).__mro__ if issubclass(kind, Model)} - {Model}
PACKAGES = {tuple(kind.__module__.split(".")[:2]) for kind in CLASSES}  # such as nextclick_models.mtd


def models_imported_by(source):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                if tuple(path.split(".")[:2]) in PACKAGES:
                    found.append(path)
    return found


def test_a_models_package_or_class_is_noticed():
    source = """
import nextclick_models.mtd.settings
from nextclick_models import gru, sessions
from nextclick_models.contract import Model
from nextclick_models.neural import NeuralModel
"""
    assert models_imported_by(source) == [
        "nextclick_models.mtd.settings",
        "nextclick_models.gru",
        "nextclick_models.neural.NeuralModel",
    ]


def test_the_platform_imports_no_model():
    files = list(Path(nextclick.__file__).parent.rglob("*.py"))
    assert len(files) > 100
    assert {str(file): named for file in files if (named := models_imported_by(file.read_bytes()))} == {}
