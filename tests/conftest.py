import os

import pytest
from gate_images import write_images
from hypothesis import settings

from edgedefense import api
from edgedefense.build_folder import open_build
from edgedefense.host_tuning import one_image_to_a_core
from edgedefense.images import read_frame
from edgedefense.sample_photos import sample_photo
from edgedefense.simulators.programs import FVP, QEMU

one_image_to_a_core()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ.setdefault("EDGEDEFENSE_CACHE", str(tmp_path_factory.mktemp("cache")))
    os.environ.pop(FVP.setting, None)


@pytest.fixture(scope="session")
def qemu():
    if not QEMU.find():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the package qemu-system-arm")


@pytest.fixture(scope="session")
def mobilenet():
    from edgedefense.networks.classifiers import load_classifier

    return load_classifier("mobilenet-v2")


def built(tmp_path_factory, defense):
    folder = tmp_path_factory.mktemp("builds") / f"a build, {defense} é"
    api.build(folder, defense=defense)
    return open_build(folder)


@pytest.fixture(scope="session")
def paper_build(tmp_path_factory):
    return built(tmp_path_factory, "paper")


@pytest.fixture(scope="session")
def none_build(tmp_path_factory):
    return built(tmp_path_factory, "none")


@pytest.fixture(scope="session")
def coffee():
    return read_frame(sample_photo("coffee.png"), 299, 299)


@pytest.fixture(scope="session")
def gate_data(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("gate") / "images")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Of attacked images and predictions."""
    folder = tmp_path / "evaluation cache"
    monkeypatch.setattr("edgedefense.evaluation.cache.cache_folder", lambda name: folder)
    return folder
