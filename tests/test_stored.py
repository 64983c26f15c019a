"""What users stored with an earlier release must still open. See CONTRIBUTING.md."""

import shutil
from pathlib import Path

import pytest
from own_model import NAMES

from edgedefense import api

ARCHIVES = sorted((Path(__file__).parent / "stored").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    """A build, its baseline, the scored and the attacked images, weights, and both TOML files."""
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_there_is_something_stored():
    assert ARCHIVES


@pytest.mark.parametrize("place", ["host", "qemu"])
def test_a_stored_build_runs(stored, place, request):
    if place == "qemu":
        request.getfixturevalue("qemu")
    images = api.run("build", [f"images/{n}.png" for n in range(len(NAMES))], on=place)["images"]
    assert [image["top"][0]["name"] for image in images] == NAMES


def test_a_stored_build_passes_its_stored_baseline(qemu, stored):
    result = api.evaluate("images", build="build", attacks=["fgsm"], baseline="baseline.json")
    assert result["regressions"] == []
    rescored = api.evaluate("attacked", build="build")["results"][0]
    assert rescored["accuracy"] == pytest.approx(result["results"][1]["accuracy"], abs=20)


def test_stored_settings_and_weights_build_again(stored):
    files = {"defense": "defense.toml", "target": "target.toml", "classifier": "lean.keras"}
    built = api.build("again", **files)
    (before,) = api.report_latency(["build"])["builds"]
    assert (built["frame_size"], built["target"]) == (before["frame_size"], before["target"])
    assert built["npu_ms"] == pytest.approx(before["npu_ms"], rel=0.2)
