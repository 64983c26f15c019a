import gc
import os
import shutil

import psutil
import pytest

from edgedefense.support.host_tuning import one_image_to_a_core

one_image_to_a_core()  # before TensorFlow loads, as in a command

# Each thread traces a graph of its own, which is wasted while the other worker has the other core.
CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
KEEPS_TO_ONE_CORE = len(CORES) == 2 and os.environ.get("PYTEST_XDIST_WORKER_COUNT") == "2"
if KEEPS_TO_ONE_CORE:
    os.sched_setaffinity(0, [CORES[int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw")) % 2]])

# ruff: noqa: E402
from gate_images import write_images
from helpers import hub_classifier
from hypothesis import settings
from own_model import write_own_model

from edgedefense import api
from edgedefense.builds.folder import open_build
from edgedefense.data.images import read_frame
from edgedefense.data.sample_photos import sample_photo
from edgedefense.networks.classifiers import load_classifier
from edgedefense.simulators.programs import FVP, QEMU
from edgedefense.support.locations import cache_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ.setdefault("EDGEDEFENSE_CACHE", str(shared / "cache"))
    os.environ.pop(FVP.setting, None)
    os.environ.pop("MAKEFLAGS", None)  # under `make --jobs`, the tests' own make would warn


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Each command ends with a collection, which need not walk all that earlier files loaded."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def every_core():
    """For a test of what threads do to one another."""
    if not KEEPS_TO_ONE_CORE:
        yield
        return
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)
    yield
    os.sched_setaffinity(0, usual)


def pytest_xdist_auto_num_workers():
    """The largest tests take over 4 GiB each."""
    return 2 if psutil.virtual_memory().total > 12 << 30 else 1


def program(found, package):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the package {package}")
    return found


@pytest.fixture(scope="session")
def qemu():
    return program(QEMU.find(), "qemu-system-arm")


@pytest.fixture(scope="session")
def arm_gcc():
    return program(shutil.which("arm-none-eabi-gcc"), "gcc-arm-none-eabi")


@pytest.fixture(scope="session")
def gcc():
    return program(shutil.which("gcc"), "gcc")


@pytest.fixture(scope="session")
def chromium():
    return program(shutil.which("chromium"), "chromium")


@pytest.fixture(scope="session")
def mobilenet():
    return load_classifier(hub_classifier())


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
def fast_build(tmp_path_factory):
    return built(tmp_path_factory, "fast")


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    return write_own_model(tmp_path_factory.mktemp("a user's work, é"))


@pytest.fixture(scope="session")
def own_build(own):
    """Small, so that it is quick wherever it runs, and with both filters."""
    api.build(own.folder / "build", defense="paper", **own.keywords)
    return open_build(own.folder / "build")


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
    folder.mkdir()
    monkeypatch.setattr(
        "edgedefense.support.cache_space.cache_folder",
        lambda name: folder if name == "evaluation" else cache_folder(name),
    )
    return folder
