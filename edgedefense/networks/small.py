"""The network that `harden` trains when it is given none."""

from itertools import count

import keras
from keras import layers

from edgedefense.networks.pretrained import Tensor
from edgedefense.support.sizes import Size

_LAST_SIDE = 7  # the mean is taken over at most this many rows and columns
_CLIPPED_TO = (-4.0, 3.0)


def small_classifier(
    size: Size, classes: int, width: int, seed: int, *, is_clipped: bool
) -> keras.Model:
    """Full 3x3 convolutions keep the NPU's multipliers busy, which depthwise ones do not.

    A smooth activation hardens better than ReLU (Xie et al., arXiv 2006.14536). Clipping its input
    halves int8's steps.
    """
    starts = map(keras.initializers.HeUniform, count(100 * seed))

    def convolution(x: Tensor, filters: int, name: str, stride: int = 1) -> Tensor:
        x = layers.Conv2D(filters, 3, stride, "same", name=name, kernel_initializer=next(starts))(x)
        x = keras.ops.clip(x, *_CLIPPED_TO) if is_clipped else x
        return layers.Activation("silu", name=f"{name}_silu")(x)

    x = frame = keras.Input((*size, 3), name="frame")
    for number in range(((max(size) - 1) // (8 * _LAST_SIDE)).bit_length()):
        x = convolution(x, 16, f"shrink{number + 1}", stride=2)
    x = convolution(convolution(x, width, "stem", stride=2), width, "stage1")
    for name, filters in (("stage2", 2 * width), ("stage3", 4 * width)):
        x = convolution(x, filters, name, stride=2)
        branch = convolution(convolution(x, filters, f"{name}_a"), filters, f"{name}_b")
        x += branch
    pooled = layers.GlobalAveragePooling2D(name="pool")(x)
    logits = layers.Dense(classes, name="logits", kernel_initializer=next(starts))(pooled)
    return keras.Model(frame, logits, name="small")
