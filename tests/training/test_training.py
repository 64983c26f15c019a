import re
import shutil

import numpy as np
import pytest
from helpers import assert_refused, cli, cli_json, shared_data
from PIL import Image

from edgedefense import api
from edgedefense.data.sample_photos import sample_photo
from edgedefense.errors import InputError, JobError
from edgedefense.specs.catalog import RECIPES, SR_NETWORKS
from edgedefense.specs.weights_file import load_weights
from edgedefense.support.locations import MODELS
from edgedefense.training.patches import Patches, training_photos
from edgedefense.training.psnr import psnr

SHIPPED = [name for name in SR_NETWORKS if name in RECIPES and name != "edsr"]
LEAST_SET14 = {"sesr-m2": 32.35, "sesr-m3": 32.5, "sesr-m5": 32.7, "sesr-xl": 32.9}


def folder_of(folder, *names):
    folder.mkdir(parents=True)
    for name in names:
        shutil.copy(sample_photo(name), folder)
    return folder


@pytest.fixture
def photos(tmp_path):
    return folder_of(tmp_path / "photos", "astronaut.png", "rocket.jpg")


def test_training_improves_on_an_unseen_photo(photos, tmp_path):
    weights, unseen = tmp_path / "m2.safetensors", folder_of(tmp_path / "unseen", "chelsea.png")
    cli_json("train", "sesr-m2", "--data", photos, "-o", weights, "--steps", 400, "--batch", 4)
    trained = cli_json("psnr", "sesr-m2", unseen, "--weights", weights)
    assert trained["psnr_y"] > cli_json("psnr", "nearest", unseen)["psnr_y"] + 1
    assert sorted(path.name for path in tmp_path.glob("*.*")) == ["m2.safetensors"]


@pytest.mark.usefixtures("every_core")
def test_an_interrupted_run_resumes_to_the_same_weights(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("edgedefense.training.checkpoint._SECONDS_PER_CHECKPOINT", 0)
    settings, steps_taken = {"steps": 30, "batch": 2}, []

    def interrupt_once(task, done, total):
        if task.startswith("training"):
            steps_taken.append(done)
            if len(steps_taken) == 12:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train("sesr-m2", photos, tmp_path / "a", **settings, progress=interrupt_once)
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        api.train("sesr-m2", photos, tmp_path / "a", **settings, seed=1)
    api.train("sesr-m2", photos, tmp_path / "a", **settings, progress=interrupt_once)
    api.train("sesr-m2", photos, tmp_path / "b", **settings)
    assert steps_taken == list(range(1, 31))
    resumed, straight = (load_weights(tmp_path / name, "sesr-m2").arrays for name in "ab")
    for key in straight:
        np.testing.assert_allclose(resumed[key], straight[key], atol=1e-6)


def test_good_weights_are_not_lost(photos, tmp_path):
    (weights := tmp_path / "good").write_bytes(b"precious")
    assert_refused(cli("train", "sesr-m2", "--data", photos, "-o", weights), "--overwrite")
    with pytest.raises(JobError, match="diverged"):
        api.train("sesr-m2", photos, weights, steps=30, batch=2, rate=1e4, overwrite=True)
    assert weights.read_bytes() == b"precious"


def test_patches_line_up_under_every_flip_and_turn(photos):
    lows, highs = Patches(training_photos(photos).paths).batch(64, np.random.default_rng(0))
    for low, high in zip(lows, highs, strict=True):
        halved = np.asarray(Image.fromarray(high).resize(low.shape[:2], Image.Resampling.BICUBIC))
        assert np.abs(halved.astype(int) - low)[2:-2, 2:-2].mean() < 0.3


def test_div2k_trains_on_its_training_originals_alone(tmp_path):
    for part in ("DIV2K_train_HR", "DIV2K_train_LR_bicubic/X2", "DIV2K_valid_HR"):
        folder_of(tmp_path / "DIV2K" / part, "rocket.jpg")
    assert training_photos(tmp_path).paths == [tmp_path / "DIV2K/DIV2K_train_HR/rocket.jpg"]


def test_psnr_of_a_known_error_leaves_out_the_border():
    original = np.full((20, 20, 3), 100, np.uint8)
    restored = original + 5
    restored[:2] = restored[:, -2:] = 0
    assert psnr(restored, original) == pytest.approx((35.473, 34.151), abs=1e-3)


def test_bicubic_scores_what_the_literature_gives():
    set5 = api.psnr("bicubic", shared_data("sr-test/set5"))
    assert set5["psnr_y"] == pytest.approx(33.66, abs=0.03)


@pytest.mark.parametrize("network", SHIPPED)
def test_a_card_gives_its_weights_real_score_and_recipe(network):
    card = (MODELS / f"{network}.md").read_text()
    record, recipe = (
        load_weights(MODELS / f"{network}.safetensors", network).training,
        RECIPES[network],
    )
    assert f"{record['steps']:,}" in card
    record = record.get("earlier", record)
    assert (record["steps"], record["batch"], record["rate"]) == (
        recipe.steps,
        recipe.batch,
        recipe.rate,
    )
    measured = api.psnr(network, shared_data("sr-test/set14"))["psnr_y"]
    assert measured == pytest.approx(float(re.search(r"Set14 \| ([\d.]+)", card)[1]), abs=0.006)
    assert measured >= LEAST_SET14.get(network, 32)
