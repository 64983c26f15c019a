"""3x3 convolutions with a quarter of the products (Lavin and Gray, arXiv 1509.09308).

They are made of matrix products alone, so their gradients are as quick.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

_SMALL_TILE, _LARGE_TILE = 4, 8  # outputs to a side; a tile reads two inputs more
# With fewer channels to a side, the transforms cost more than the products that they save.
_FEWEST_CHANNELS_A_ROW, _FEWEST_CHANNELS = 2, 32


def suits(layer: keras.Layer, shape: Sequence[int | None]) -> bool:
    """`shape` is that of the layer's input."""
    if type(layer) is not keras.layers.Conv2D or None in shape[1:]:
        return False
    form = (layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding, layer.groups)
    sides, channels = np.array(shape[1:3]), min(layer.kernel.shape[2:])
    return (
        not tf.config.get_visible_devices("GPU")
        and form == ((3, 3), (1, 1), (1, 1), "same", 1)
        and sides.min() >= _SMALL_TILE
        and channels >= max(_FEWEST_CHANNELS, _FEWEST_CHANNELS_A_ROW * sides.max())
    )


def spread(kernel: tf.Tensor | np.ndarray, shape: Sequence[int]) -> tf.Tensor:
    """The kernel as `convolved` takes it, for an input of that shape."""
    down, across = (_powers(_tile(side) + 2, 3) for side in shape[1:3])
    values = tf.matmul(np.float32(np.kron(down, across)), tf.reshape(kernel, (9, -1)))
    return tf.reshape(values, (len(down), 1, len(across), *kernel.shape[2:]))


def convolved(x: tf.Tensor, spread_kernel: tf.Tensor) -> tf.Tensor:
    (height, width), (down, _, across, channels, filters) = x.shape[1:3], spread_kernel.shape
    (rows_in, rows_out), (columns_in, columns_out) = _transforms(height), _transforms(width)
    # With the batch innermost, each transform is one product and moves no axis.
    tiles = _both_ways(rows_in, columns_in, tf.transpose(x, (1, 2, 0, 3)))
    by_point = tf.reshape(tiles, (down, len(rows_in) // down, across, -1, channels))
    result = _both_ways(rows_out, columns_out, tf.matmul(by_point, spread_kernel))
    return tf.transpose(tf.reshape(result, (height, width, -1, filters)), (2, 0, 1, 3))


def _both_ways(down: np.ndarray, across: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    if max(*down.shape, *across.shape) == _SMALL_TILE + 2:  # one pass is then quicker than two
        return tf.matmul(both := np.kron(down, across), tf.reshape(x, (both.shape[1], -1)))
    rows = tf.matmul(down, tf.reshape(x, (down.shape[1], -1)))
    return tf.matmul(across, tf.reshape(rows, (len(down), across.shape[1], -1)))


def _tile(side: int) -> int:
    """The one that takes the fewest products."""
    return min(_SMALL_TILE, _LARGE_TILE, key=lambda tile: -(-side // tile) * (tile + 2))


def _transforms(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Into the points of each tile along a side, and back. They also pad and crop."""
    tile = _tile(side)
    count, span = -(-side // tile), tile + 2
    into = np.zeros((span, count, count * tile + 2), np.float32)
    back = np.zeros((count, tile, span, count), np.float32)
    for number in range(count):
        into[:, number, number * tile :][:, :span] = np.linalg.inv(_powers(span, span)).T
        back[number, :, :, number] = _powers(span, tile).T
    return into.reshape(span * count, -1)[:, 1 : side + 1], back.reshape(tile * count, -1)[:side]


def _powers(points: int, terms: int) -> np.ndarray:
    """It evaluates a polynomial at the tangents of evenly spaced angles, which round little."""
    angles, power = np.pi * np.arange(points)[:, None] / points, np.arange(terms)
    return np.sin(angles) ** power * np.cos(angles) ** power[::-1]
