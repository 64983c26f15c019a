"""Draws docs/hardening.png: python docs/draw_hardening.py DATA BUILD_BEFORE BUILD_AFTER"""

import sys
from pathlib import Path

from edgedefense import api
from edgedefense.reports.charts import accuracy_against_eps
from edgedefense.reports.drawing import drawn_as

IMAGES, LEVELS = 60, (2, 4, 8, 12)


def sweep(data, build, name):
    for level in LEVELS:
        settings = {"attacks": ["auto"], "eps": f"{level}/255", "limit": IMAGES, "all_images": True}
        for row in api.evaluate(data, build=build, **settings)["results"]:
            yield row | {"eps": settings["eps"], "defense": name}


@drawn_as("png")
def picture(rows):
    figure = accuracy_against_eps.__wrapped__(rows)
    figure.axes[0].set_ylabel(f"accuracy under auto, % of {IMAGES} images")
    return figure


if __name__ == "__main__":
    data, before, after = sys.argv[1:]
    rows = [*sweep(data, before, "before"), *sweep(data, after, "hardened")]
    Path(__file__).with_name("hardening.png").write_bytes(picture(rows))
