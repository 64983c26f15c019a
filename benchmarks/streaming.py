"""Time and peak memory of `evaluate` at 500 and at 5,000 different images.

python benchmarks/streaming.py [ATTACK]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import measure
from PIL import Image

from edgedefense.sample_photos import sample_frames


def main(attack="fgsm"):
    (coffee,) = sample_frames(["coffee.png"], 1, 299, 299)
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as name:
            os.environ["EDGEDEFENSE_CACHE"] = f"{name}/cache"
            (folder := Path(name) / "data" / "espresso").mkdir(parents=True)
            for index in range(count):
                moved = np.roll(coffee, divmod(index, 100), axis=(0, 1))
                Image.fromarray(moved).save(folder / f"{index}.jpg", quality=90)
            settings = ["--defense", "none", "--attack", attack, "--all-images"]
            measure(f"`evaluate`, {count:,} images", "evaluate", "--data", folder.parent, *settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
