"""FSRCNN (Dong et al., arXiv 1608.00367), in RGB, with d = 56, s = 12 and m = 4."""

import keras
import tensorflow as tf
from keras import layers

from edgedefense.networks.subpixel import PACKED_CHANNELS, rgb_input, unpack


class PackedTransposedConvolution(layers.Layer):
    """A 9 x 9 stride-2 transposed convolution to RGB, run as a 5 x 5 one to packed channels.

    The kernel has Conv2DTranspose's layout. No product with an inserted zero is computed.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        small = keras.initializers.RandomNormal(stddev=1e-3)
        self.kernel = self.add_weight((9, 9, 3, input_shape[-1]), small, name="kernel")
        self.bias = self.add_weight((3,), keras.initializers.Constant(0.45), name="bias")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        # Output row 2i + d takes input row i + t - 2 through kernel row 7 + d - 2t.
        taps = tf.reshape(
            tf.pad(self.kernel, [[1, 0], [1, 0], [0, 0], [0, 0]]), (5, 2, 5, 2, 3, -1)
        )
        taps = tf.transpose(tf.reverse(taps, [0, 2]), (0, 2, 5, 1, 3, 4))
        kernel = tf.reshape(taps, (5, 5, -1, PACKED_CHANNELS))
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), tf.tile(self.bias, [4]))


def fsrcnn() -> keras.Model:
    shapes = [("extract", 56, 5), ("shrink", 12, 1)]
    shapes += [(f"map{index}", 12, 3) for index in range(1, 5)]
    shapes += [("expand", 56, 1)]
    x = frame = rgb_input()
    for name, filters, size in shapes:
        x = layers.Conv2D(filters, size, padding="same", name=f"sr_{name}")(x)
        slope = keras.initializers.Constant(0.5)
        x = layers.PReLU(slope, shared_axes=[1, 2], name=f"sr_{name}_prelu")(x)
    x = PackedTransposedConvolution(name="sr_last")(x)
    return keras.Model(frame, unpack(x), name="fsrcnn")
