"""The frames that set the int8 ranges."""

from pathlib import Path

import numpy as np

from edgedefense.images import Pixels, list_images, read_frame
from edgedefense.sample_photos import CALIBRATION_PHOTOS, sample_frames

_BUILT_IN_FRAMES = 36
MOST_FRAMES = 100


def calibration_frames(folder: Path | None, size: tuple[int, int]) -> list[Pixels]:
    """Of a large folder, photos spread evenly over the sorted names, and so over its classes."""
    if folder is None:
        return sample_frames(CALIBRATION_PHOTOS, _BUILT_IN_FRAMES, *size)
    paths = list_images(folder)
    chosen = np.linspace(0, len(paths) - 1, min(len(paths), MOST_FRAMES)).round().astype(int)
    return [read_frame(paths[index], *size) for index in chosen]
