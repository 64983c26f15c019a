import re
import shutil

import cv2
import numpy as np
import pytest
from helpers import assert_refused, cli, cli_json, randomise
from hypothesis import given
from hypothesis import strategies as st

from edgedefense import api
from edgedefense.attacks.sign_ascent import SignAscent
from edgedefense.data.images import to_unit_range
from edgedefense.errors import JobError
from edgedefense.networks.defense_networks import load_network, untrained_network
from edgedefense.networks.sesr import collapse, expand
from edgedefense.specs.catalog import PURIFIER_SAMPLES, RECIPES
from edgedefense.specs.defense import load_defense
from edgedefense.specs.stages import Network
from edgedefense.specs.weights_file import load_weights
from edgedefense.support.locations import MODELS
from edgedefense.training import attacked_samples

RESIZE = load_network(Network("resize"))


def test_resize_is_an_area_resize(coffee):
    image = to_unit_range(coffee[:297, :240])
    expected = cv2.resize(image, (160, 198), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(RESIZE(image[None])[0], expected, atol=1e-5)


@given(height=st.integers(16, 40), width=st.integers(16, 40))
def test_the_output_is_two_thirds_rounded_up_to_even(height, width):
    size = load_defense("fast").output_size((height, width))
    assert tuple(RESIZE(np.zeros((1, height, width, 3))).shape[1:3]) == size
    assert all(
        new % 2 == 0 and 0 <= new - 2 * old / 3 < 2
        for new, old in zip(size, (height, width), strict=True)
    )


@pytest.mark.parametrize("size", [(299, 299), (301, 224), (145, 146)])
@pytest.mark.parametrize(("network", "levels"), [("resize", 0.1), ("fast", 10)])
def test_the_border_is_as_bright_as_the_rest(network, levels, size):
    flat = np.full((1, *size, 3), 0.7, np.float32)
    change = np.mean(load_network(Network(network))(flat)[0] - 0.7, axis=2) * 255
    assert max(np.abs(change.mean(axis=axis)).max() for axis in (0, 1)) < levels


def test_the_trained_form_equals_the_deployed_one_both_ways(coffee):
    image, deployed = to_unit_range(coffee[None, :29, :31]), untrained_network("fast")
    trained = untrained_network("fast", expanded=True)
    assert np.abs(trained(image) - RESIZE(image)).mean() < 0.2
    collapse(randomise(trained), deployed)
    assert ((deployed(image) > 0) & (deployed(image) < 1)).numpy().mean() > 0.1
    np.testing.assert_allclose(deployed(image), trained(image), atol=2e-4)
    expand(load_network(Network("fast")), trained)
    np.testing.assert_allclose(trained(image), load_network(Network("fast"))(image), atol=2e-4)


def test_fast_meets_its_budget(qemu, fast_build):
    (report,) = api.report_latency([fast_build.folder])["builds"]
    assert report["npu_ms"] <= 15
    assert report["frame_ms"] - report["npu_ms"] <= 2
    assert report["notes"] == []
    (small,) = api.report_latency(srams=["768K"], defenses=["fast"])["builds"]
    assert small["sram_bytes"] <= 768 * 1024
    assert small["npu_ms"] <= 16


def test_the_card_gives_the_shipped_weights_recipe():
    record, card = (
        load_weights(MODELS / "fast.safetensors").training,
        (MODELS / "fast.md").read_text(),
    )
    assert all(
        record[name] == getattr(RECIPES["fast"], name) for name in ("steps", "batch", "rate")
    )
    assert record["samples"] == PURIFIER_SAMPLES
    assert re.search(rf"{record['steps']:,} steps.*{record['samples']:,}", card, re.DOTALL)
    assert "apgd" not in attacked_samples.TRAINING_MIX


@pytest.mark.usefixtures("every_core")
def test_a_stopped_run_keeps_its_samples_and_resumes_exactly(own, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEDEFENSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("edgedefense.training.checkpoint._SECONDS_PER_CHECKPOINT", 0)
    made, ascend = [], SignAscent.__call__

    def counted(*arguments):  # once it is done, since an interrupt abandons the attacks in hand
        made.append(attacked := ascend(*arguments))
        return attacked

    monkeypatch.setattr(SignAscent, "__call__", counted)
    stops = {("making attacked samples", 5), ("training fast", 3)}

    def interrupt(task, done, total):
        if (task, done) in stops:
            stops.remove((task, done))
            raise KeyboardInterrupt

    def train(name):
        settings = {"steps": 6, "batch": 2, "samples": 12, **own.keywords}
        return api.train("fast", own.photos, tmp_path / name, progress=interrupt, **settings)

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train("resumed")
    frames = train("resumed")["held_aside"]["frames"]
    train("straight")
    assert len(made) == 12 + 4 * frames
    resumed, straight = (load_weights(tmp_path / name).arrays for name in ("resumed", "straight"))
    for key in straight:
        np.testing.assert_allclose(resumed[key], straight[key], atol=1e-6)

    (tmp_path / "resumed").rename(weights := tmp_path / "mine.safetensors")
    (leaked := tmp_path / "leaked" / "#0").mkdir(parents=True)
    shutil.copy(own.photos / "0.png", leaked)
    result = cli("evaluate", "--data", leaked.parent, "--defense", weights, *own.options)
    assert_refused(result, "mine.safetensors was trained on", "0.png")


def test_a_diverged_run_replaces_nothing(own, tmp_path):
    (weights := tmp_path / "good").write_bytes(b"precious")
    settings = {"steps": 20, "batch": 2, "samples": 8, "rate": 1e3, **own.keywords}
    with pytest.raises(JobError, match="diverged"):
        api.train("fast", own.photos, weights, overwrite=True, **settings)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"precious"]


def test_too_few_photos_and_overlap_are_refused(own, tmp_path):
    train = ["train", "fast", *own.options, "-o", tmp_path / "out", "--data"]
    copies = shutil.copytree(own.scored, tmp_path / "twice")
    shutil.copytree(own.scored, copies / "again")
    assert_refused(cli(*train, copies), "30 different photos are too few")
    mixed = shutil.copytree(own.photos, tmp_path / "mixed")
    cv2.imwrite(str(mixed / "renamed.bmp"), cv2.imread(str(own.scored / "7.png")))
    assert_refused(cli(*train, mixed, "--evaluation", own.scored), "renamed.bmp", "7.png")


def test_weights_for_another_classifier_say_so(own):
    arguments = ["--data", own.scored, "--defense", "fast", "--attack", "none", *own.options]
    note = "trained for mobilenet-v2, not for model.keras"
    assert note in cli_json("evaluate", *arguments)["notes"][0]
    assert note in cli("evaluate", *arguments).stdout
