"""The frames that set the int8 ranges."""

from pathlib import Path

import numpy as np

from edgedefense.images import Pixels, fingerprint, frame_and_fingerprint, list_images
from edgedefense.parallel import in_parallel
from edgedefense.sample_photos import CALIBRATION_PHOTOS, sample_frames
from edgedefense.sizes import Size

_BUILT_IN_FRAMES = 36
MOST_FRAMES = 100


def calibration_frames(folder: Path | None, size: Size) -> tuple[list[Pixels], list[str]]:
    """The frames, and the fingerprints of their photos.

    Of a large folder, photos are spread evenly over the sorted names, and so over its classes.
    """
    if folder is None:
        frames = sample_frames(CALIBRATION_PHOTOS, _BUILT_IN_FRAMES, *size)
        return frames, list(map(fingerprint, frames))
    paths = list_images(folder)
    chosen = np.linspace(0, len(paths) - 1, min(len(paths), MOST_FRAMES)).round().astype(int)
    pairs = list(in_parallel(lambda index: frame_and_fingerprint(paths[index], size), chosen))
    return [frame for frame, _ in pairs], [photo_id for _, photo_id in pairs]
