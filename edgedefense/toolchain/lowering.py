"""From a defense's network and a classifier to one graph that the NPU can run whole."""

import keras
import numpy as np
from keras import layers

from edgedefense.networks.classifiers import NORMALISE
from edgedefense.networks.fsrcnn import without_prelu
from edgedefense.networks.pretrained import with_weights
from edgedefense.networks.subpixel import CLIP, PACKED_CHANNELS

Padding = tuple[tuple[int, int], tuple[int, int]]


def lower(front: keras.Model | None, classifier: keras.Model, size: tuple[int, int]) -> keras.Model:
    """Equal in float to `classifier(front(frame))`, but with no final depth-to-space."""
    x = frame = keras.Input((*size, 3), batch_size=1, name="frame")
    if front is not None:
        front = without_prelu(front) if front.name == "fsrcnn" else front
        x = keras.Model(front.input, front.get_layer(CLIP).output, name="front")(frame)

    stem, padding = _first_convolution(classifier)
    normalise = classifier.get_layer(NORMALISE)
    gain = np.array(normalise.scale)
    kernel, bias = stem.get_weights()
    kernel, strides = kernel * gain[:, None], stem.strides
    if x.shape[-1] == PACKED_CHANNELS:
        kernel, padding = fold_depth_to_space(kernel, padding, x.shape[1:3])
        strides = (1, 1)

    # The gain folds into the kernel. The mean cannot, because padding must be the mean colour.
    # A convolution's bias subtracts it: an addition would fetch it from flash for each pixel.
    minus_mean = np.tile(np.array(normalise.offset) / gain, x.shape[-1] // 3)
    identity = np.eye(len(minus_mean))[None, None]
    x = with_weights(layers.Conv2D(len(minus_mean), 1, name=NORMALISE), x, identity, minus_mean)
    x = layers.ZeroPadding2D(padding, name=f"{stem.name}_pad")(x)
    folded = layers.Conv2D(
        len(bias), kernel.shape[:2], strides, activation=stem.activation, name=stem.name
    )
    x = with_weights(folded, x, kernel, bias)
    return keras.Model(frame, keras.Model(stem.output, classifier.output, name="body")(x))


def fold_depth_to_space(
    kernel: np.ndarray, padding: Padding, packed_size: tuple[int, int]
) -> tuple[np.ndarray, Padding]:
    """The stride-1 kernel over packed pixels that equals a stride-2 one over shuffled pixels."""
    alignment, folded_padding = [], []
    for taps, (before, after), size in zip(kernel.shape, padding, packed_size, strict=False):
        lead = before % 2
        trail = (lead + taps) % 2
        alignment.append((lead, trail))
        outputs = (2 * size + before + after - taps) // 2 + 1
        folded_before, folded_taps = (before + lead) // 2, (lead + taps + trail) // 2
        folded_padding.append((folded_before, outputs + folded_taps - 1 - size - folded_before))
    aligned = np.pad(kernel, [*alignment, (0, 0), (0, 0)])
    rows, columns = aligned.shape[0] // 2, aligned.shape[1] // 2
    folded = aligned.reshape(rows, 2, columns, 2, 3, -1).transpose(0, 2, 1, 3, 4, 5)
    return folded.reshape(rows, columns, PACKED_CHANNELS, -1), (
        folded_padding[0],
        folded_padding[1],
    )


def _first_convolution(classifier: keras.Model) -> tuple[layers.Conv2D, Padding]:
    padding = ((0, 0), (0, 0))
    for layer in classifier.layers:
        if isinstance(layer, layers.ZeroPadding2D):
            padding = layer.padding
        if isinstance(layer, layers.Conv2D):
            return layer, padding
    raise ValueError(f"{classifier.name} has no convolution")
