"""Draws a clock, and has `defend --show` make docs/defense.png of it."""

import math
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgedefense import api

SIDE = 1200


def at(turn, radius):
    angle = 2 * math.pi * turn
    return SIDE * (0.5 + radius * math.sin(angle)), SIDE * (0.5 - radius * math.cos(angle))


def clock():
    light = np.linspace(1.05, 0.8, SIDE)[:, None, None] * np.ones((SIDE, 1))
    image = Image.fromarray((light * (225, 215, 190)).astype(np.uint8))
    draw, centre = ImageDraw.Draw(image), at(0, 0)
    for radius, colour in [(0.42, "#3b2a1e"), (0.40, "#8a5a33"), (0.36, "#f6f1e4")]:
        draw.circle(centre, radius * SIDE, colour)
    for minute in range(60):
        draw.line([at(minute / 60, 0.33), at(minute / 60, 0.35)], "#222", 5 if minute % 5 else 12)
    for hour in range(1, 13):
        draw.text(at(hour / 12, 0.28), str(hour), "#222", ImageFont.load_default(95), "mm")
    for turn, length, width, colour in [
        (0.85, 0.17, 26, "#222"),
        (0.16, 0.26, 18, "#222"),
        (0.58, 0.3, 6, "#b22"),
    ]:
        draw.line([at(turn, -0.04), at(turn, length)], colour, width)
    draw.circle(centre, 22, "#222")
    return image


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        clock().save(photo := Path(folder) / "clock.png")
        (picture,) = api.defend([photo], Path(folder) / "out", show=True)["images"]
        shutil.copyfile(picture["defended"], Path(__file__).with_name("defense.png"))
