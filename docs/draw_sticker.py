"""Draws a traffic sign, and has `defend --show` make docs/sticker.png of it."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from edgedefense import api

SIDE = 320


def ahead_only():
    sky_to_hedge = np.linspace((170, 190, 205), (95, 120, 85), SIDE)[:, None] * np.ones((SIDE, 1))
    image = Image.fromarray(sky_to_hedge.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.rectangle((148, 160, 172, SIDE), "#6d7073")
    draw.circle((160, 160), 132, "#e8e8e8")
    draw.circle((160, 160), 125, "#2456a6")
    draw.rectangle((143, 130, 177, 262), "#f2f2f2")
    draw.polygon([(160, 52), (110, 142), (210, 142)], "#f2f2f2")
    return image


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        ahead_only().save(photo := Path(folder) / "sign.png")
        settings = {"classifier": "signs-robust", "threat": "patch", "patch": 5}
        (picture,) = api.defend([photo], Path(folder) / "out", show=True, **settings)["images"]
        shutil.copyfile(picture["defended"], Path(__file__).with_name("sticker.png"))
