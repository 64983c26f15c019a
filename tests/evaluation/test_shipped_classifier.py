import runpy

import numpy as np
from helpers import COFFEE, cli_json
from PIL import Image

from edgedefense import api
from edgedefense.specs.classifier import read_card
from edgedefense.support.locations import MODELS


def test_cifar10_robust_builds_bare_within_its_budget_and_is_as_its_card_says(tmp_path):
    built = cli_json("build", "--classifier", "cifar10-robust", "-o", tmp_path)
    assert (built["defense"], built["frame_size"], built["npu_ms"] <= 3) == ("none", "32x32", True)
    (image,) = api.run(tmp_path, COFFEE, on="host")["images"]
    card = read_card(MODELS / "cifar10-robust.keras")
    assert card.classifier.class_names[:3] == ("airplane", "automobile", "bird")
    assert image["top"][0]["name"] == card.classifier.class_names[np.argmax(image["logits"])]
    assert f"{card.training['steps']:,} steps" in (MODELS / "cifar10-robust.md").read_text()


def test_signs_robust_gets_its_masks_and_recovers_a_drawn_sign_from_a_sticker(tmp_path):
    built = cli_json("build", "--classifier", "signs-robust", "-o", tmp_path / "build")
    assert (built["defense"], built["npu_ms"] <= 33) == ("masks", True)
    card = read_card(MODELS / "signs-robust.keras")
    assert f"{card.training['steps']:,} steps" in (MODELS / "signs-robust.md").read_text()
    sign = runpy.run_path(MODELS.parent / "docs" / "draw_sticker.py")["ahead_only"]()
    frame = np.array(sign.resize((32, 32)))
    frame[8:13, 13:18] = (255, 0, 0)
    Image.fromarray(frame).save(tmp_path / "sign.png")
    (image,) = api.run(tmp_path / "build", tmp_path / "sign.png", on="host")["images"]
    assert image["top"][0]["name"] == "straight on only"
