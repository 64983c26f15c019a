"""The firmware's own C filters, called on this machine."""

import ctypes
from pathlib import Path

import numpy as np

from edgedefense.defense import Defense
from edgedefense.images import Pixels
from edgedefense.locations import FIRMWARE
from edgedefense.sizes import FRAME_SIDES
from edgedefense.toolchain.compiler import native_library


class NativeFilters:
    def __init__(self, project: Path = FIRMWARE) -> None:
        sources = ["src/jpeg.c", "src/wavelet.c", "src/test_pattern.c"]
        self._library = native_library(project, sources)

    def apply(self, defense: Defense, frame: Pixels) -> Pixels:
        frame = np.array(frame, np.uint8, order="C")
        height, width, channels = frame.shape
        if height not in FRAME_SIDES or width not in FRAME_SIDES or channels != 3:
            raise ValueError(f"the C filters take RGB of 16 to 1,023 a side, not {frame.shape}")
        scratch = np.empty(frame.size + 4096, np.int16)  # more than filters.h asks for at any size
        in_place = (frame.ctypes, frame.ctypes, height, width)
        if defense.jpeg_quality is not None:
            self._library.edgedefense_jpeg(*in_place, defense.jpeg_quality, scratch.ctypes)
        if defense.wavelet_sigma is not None:
            sigma = ctypes.c_float(defense.wavelet_sigma)
            self._library.edgedefense_wavelet(*in_place, sigma, scratch.ctypes)
        return frame

    def test_pattern(self, height: int, width: int) -> Pixels:
        frame = np.empty((height, width, 3), np.uint8)
        self._library.edgedefense_test_pattern(frame.ctypes, height, width)
        return frame
