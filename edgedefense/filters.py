"""The defense's filters by OpenCV and scikit-image: the reference for the firmware's C."""

import cv2
import numpy as np
from skimage.restoration import denoise_wavelet

from edgedefense.defense import Defense
from edgedefense.images import Pixels, to_pixels, to_unit_range


def apply_filters(defense: Defense, frame: Pixels) -> Pixels:
    if defense.jpeg_quality is not None:
        frame = jpeg_round_trip(frame, defense.jpeg_quality)
    if defense.wavelet_sigma is not None:
        frame = wavelet_denoise(frame, defense.wavelet_sigma)
    return frame


def jpeg_round_trip(frame: Pixels, quality: int) -> Pixels:
    bgr = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)


def wavelet_denoise(frame: Pixels, sigma: float) -> Pixels:
    # Floats, because for 8-bit input scikit-image would take sigma in levels.
    denoised = denoise_wavelet(
        to_unit_range(frame), sigma, "haar", "soft", convert2ycbcr=True, channel_axis=-1
    )
    return to_pixels(denoised)
