"""Counting an SR network's weights and multiply-accumulates, as the paper's Table I does."""

import math

import keras

from edgedefense.networks.fsrcnn import PackedTransposedConvolution
from edgedefense.networks.subpixel import DepthToSpace


def kernel_weights_and_macs(model: keras.Model, size: tuple[int, int]) -> tuple[int, int]:
    """Biases and fixed layers are left out. A transposed convolution counts at its output size."""
    weights = macs = 0
    pixels = math.prod(size)
    for layer in model.layers:
        if isinstance(layer, DepthToSpace | PackedTransposedConvolution):
            pixels *= 4
        if layer.trainable and hasattr(layer, "kernel"):
            weights += math.prod(layer.kernel.shape)
            macs += math.prod(layer.kernel.shape) * pixels
    return weights, macs
