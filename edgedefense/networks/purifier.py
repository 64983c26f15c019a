"""Networks that output two thirds of each side: every 3 x 3 pixels become 2 x 2."""

import keras
import numpy as np

from edgedefense.networks.sesr import block, residual_blocks
from edgedefense.networks.subpixel import PACKED_CHANNELS, fixed_convolution, rgb_input, unpack

_CHANNELS, _BLOCKS = 32, 3
# The share of each of three pixels in each of the two that cover the same stretch.
_SHARES = np.array([[2, 1, 0], [0, 1, 2]]) / 3
_AREA = np.einsum("ay,bx,io->yxiabo", _SHARES, _SHARES, np.eye(3)).reshape(3, 3, 3, -1)


def area_resize() -> keras.Model:
    frame = rgb_input()
    packed = fixed_convolution(frame, _AREA, "sr_resize", strides=3, padding="same")
    return keras.Model(frame, unpack(packed), name="resize")


def purifier(*, expanded: bool = False) -> keras.Model:
    """A strided SESR. It starts out as `area_resize`, whose result rides in its first channels.

    That stands in for SESR's two long residuals. So it collapses to a plain chain of convolutions,
    which the NPU streams through a few rows of memory, with no pass spent on additions.
    """
    frame = rgb_input()
    x = block(expanded, "sr_first", _CHANNELS, 5, 3, shortcut=_AREA)(frame)
    x = residual_blocks(x, _BLOCKS, expanded)
    carried = np.eye(PACKED_CHANNELS)[None, None]
    x = block(expanded, "sr_last", PACKED_CHANNELS, 3, shortcut=carried, variance=0.01)(x)
    return keras.Model(frame, unpack(x), name="fast")
