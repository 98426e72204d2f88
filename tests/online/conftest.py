import shutil

import pytest

from support import publish_small_model


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    publish_small_model(folder, "two-stage")
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


@pytest.fixture
def counting(tmp_path):
    """A model that only counts, and so learns at once."""
    publish_small_model(tmp_path / "shop")
    return tmp_path / "shop"
