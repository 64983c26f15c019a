"""EDSR (Lim et al., arXiv 1707.02921), the large network that the tiny ones are compared with."""

import keras
from keras import layers

from edgedefense.networks.subpixel import DepthToSpace, clip, rgb_input

_MEAN_LEVEL = 0.45


def edsr(channels: int, blocks: int, residual_scale: float = 1.0) -> keras.Model:
    def convolution(
        name: str, filters: int = channels, *, gain: float = 1.0, activation: str | None = None
    ) -> layers.Layer:
        return layers.Conv2D(
            filters,
            3,
            padding="same",
            activation=activation,
            kernel_initializer=keras.initializers.VarianceScaling(gain),
            name=f"sr_{name}",
        )

    frame = rgb_input()
    centred = layers.Rescaling(1.0, -_MEAN_LEVEL, name="sr_centre", dtype="float32")(frame)
    x = first = convolution("first")(centred)
    for index in range(1, blocks + 1):
        branch = convolution(f"block{index}_a", activation="relu")(x)
        branch = convolution(f"block{index}_b", gain=0.01)(branch)
        if residual_scale != 1:
            branch = layers.Rescaling(residual_scale, name=f"sr_block{index}_scale")(branch)
        x = layers.Add(name=f"sr_block{index}_add")([x, branch])
    x = layers.Add(name="sr_add_first")([convolution("body", gain=0.1)(x), first])
    x = DepthToSpace(name="sr_upsample_shuffle")(convolution("upsample", 4 * channels)(x))
    x = convolution("last", 3, gain=0.01)(x)
    x = layers.Rescaling(1.0, _MEAN_LEVEL, name="sr_uncentre", dtype="float32")(x)
    return keras.Model(frame, clip(x), name="edsr")
