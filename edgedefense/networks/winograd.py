"""3x3 convolutions with a quarter of the products (Lavin and Gray, arXiv 1509.09308).

They are made of matrix products alone, so their gradients are as quick.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

_TILE, _SPAN = 4, 6  # a tile of the output, and the input that it reads
_POINTS = np.array([0, 1, -1, 2, -0.5])  # these round less than the usual ones
# With fewer channels to a side, the transforms cost more than the products that they save.
_FEWEST_CHANNELS_A_ROW, _FEWEST_CHANNELS = 3, 32


def suits(layer: keras.Layer, shape: Sequence[int | None]) -> bool:
    """`shape` is that of the layer's input."""
    if type(layer) is not keras.layers.Conv2D or None in shape[1:]:
        return False
    form = (layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding, layer.groups)
    sides, channels = np.array(shape[1:3]), min(layer.kernel.shape[2:])
    return (
        not tf.config.get_visible_devices("GPU")
        and form == ((3, 3), (1, 1), (1, 1), "same", 1)
        and sides.min() >= _TILE
        and channels >= max(_FEWEST_CHANNELS, _FEWEST_CHANNELS_A_ROW * sides.max())
    )


def spread(kernel: tf.Tensor | np.ndarray) -> tf.Tensor:
    """The kernel as `convolved` takes it."""
    both_ways = np.kron(_powers(3), _powers(3)).astype(np.float32)
    values = tf.matmul(both_ways, tf.reshape(kernel, (9, -1)))
    return tf.reshape(values, (_SPAN, 1, _SPAN, *kernel.shape[2:]))


def convolved(x: tf.Tensor, spread_kernel: tf.Tensor) -> tf.Tensor:
    (height, width, channels), filters = x.shape[1:], spread_kernel.shape[-1]
    (rows_in, rows_out), (columns_in, columns_out) = _transforms(height), _transforms(width)
    # With the batch innermost, each transform is one product and moves no axis.
    tiles = _both_ways(rows_in, columns_in, tf.transpose(x, (1, 2, 0, 3)))
    by_point = tf.reshape(tiles, (_SPAN, len(rows_in) // _SPAN, _SPAN, -1, channels))
    result = _both_ways(rows_out, columns_out, tf.matmul(by_point, spread_kernel))
    return tf.transpose(tf.reshape(result, (height, width, -1, filters)), (2, 0, 1, 3))


def _both_ways(down: np.ndarray, across: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    if max(*down.shape, *across.shape) == _SPAN:  # for one tile, one pass is quicker than two
        return tf.matmul(both := np.kron(down, across), tf.reshape(x, (both.shape[1], -1)))
    rows = tf.matmul(down, tf.reshape(x, (down.shape[1], -1)))
    return tf.matmul(across, tf.reshape(rows, (len(down), across.shape[1], -1)))


def _transforms(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Into the points of each tile along a side, and back. They also pad and crop."""
    count = -(-side // _TILE)
    into = np.zeros((_SPAN, count, count * _TILE + 2), np.float32)
    back = np.zeros((count, _TILE, _SPAN, count), np.float32)
    for tile in range(count):
        into[:, tile, tile * _TILE :][:, :_SPAN] = np.linalg.inv(_powers(_SPAN)).T
        back[tile, :, :, tile] = _powers(_TILE).T
    return into.reshape(_SPAN * count, -1)[:, 1 : side + 1], back.reshape(_TILE * count, -1)[:side]


def _powers(count: int) -> np.ndarray:
    """It evaluates a polynomial at each point, and at infinity."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])
