"""A model whose weights are constants, for quick gradients with respect to its input."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

import keras
import tensorflow as tf

from edgedefense.networks.quick_layers import with_quick_layers

_OVERRIDES = {"Conv2D": "EdgedefenseConv2D"}
_FEW_PLACES, _FEW_CHANNELS = 16, 4


def quick_gradients() -> AbstractContextManager[None]:
    """For the convolutions that are traced inside it, when `tf.gradients` differentiates them."""
    return tf.compat.v1.get_default_graph().gradient_override_map(_OVERRIDES)


def frozen(model: keras.Model, *, is_rough: bool = False) -> Callable[[tf.Tensor], tf.Tensor]:
    """For use inside a tf.function. oneDNN packs constant kernels once, not at each call."""
    model = with_quick_layers(model, is_rough=is_rough)
    values = [(variable, variable.numpy()) for variable in model.variables]

    def call(x: tf.Tensor) -> tf.Tensor:
        constants = [(variable, tf.constant(value)) for variable, value in values]
        with keras.StatelessScope(constants), quick_gradients():
            return tf.cast(model(x), tf.float32)

    return call


@tf.RegisterGradient(_OVERRIDES["Conv2D"])
def _gradients(operation: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where it is quicker than TensorFlow's own, each is another convolution."""
    image, kernel = operation.inputs
    strides, padding, dilations = map(operation.get_attr, ("strides", "padding", "dilations"))
    settings = {"strides": strides, "padding": padding.decode(), "dilations": dilations}
    (height, width), is_dense = kernel.shape[:2], set(dilations) == {1}
    is_centred = (height, width) == (1, 1) or (padding == b"SAME" and height * width % 2)
    if is_centred and is_dense and set(strides) == {1}:
        turned = tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])
        of_image = tf.nn.conv2d(upstream, turned, 1, "SAME")
    elif is_centred and is_dense and _halves_a_frame(image, kernel, strides):
        of_image = _of_halved_frame(kernel, upstream)
    else:
        of_image = tf.compat.v1.nn.conv2d_backprop_input(
            tf.shape(image), kernel, upstream, **settings
        )
    places = operation.outputs[0].shape[1:3].num_elements() or math.inf
    if padding == b"SAME" and is_dense and places <= _FEW_PLACES and height * width > 1:
        return of_image, _of_kernel(image, kernel, upstream, strides)
    return of_image, tf.compat.v1.nn.conv2d_backprop_filter(
        image, kernel.shape, upstream, **settings
    )


def _halves_a_frame(image: tf.Tensor, kernel: tf.Tensor, strides: list[int]) -> bool:
    is_even = all(side and side % 2 == 0 for side in image.shape[1:3])
    is_narrow = image.shape[3] == kernel.shape[2] <= _FEW_CHANNELS
    return is_even and is_narrow and (*kernel.shape[:2], *strides[1:3]) == (3, 3, 2, 2)


def _of_halved_frame(kernel: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    """Each block of 2x2 pixels is found at once, since three channels leave most lanes idle."""
    channels, filters = kernel.shape[2:]
    blocks = tf.reshape(
        tf.pad(kernel, [[0, 1], [0, 1], [0, 0], [0, 0]]), (2, 2, 2, 2, channels, -1)
    )
    turned = tf.reshape(
        tf.transpose(blocks[::-1, :, ::-1], [0, 2, 5, 1, 3, 4]), (2, 2, filters, -1)
    )
    found = tf.nn.conv2d(upstream, turned, 1, [[0, 0], [1, 0], [1, 0], [0, 0]])
    rows, columns = upstream.shape[1:3]
    by_row = tf.transpose(tf.reshape(found, (-1, columns, 2, 2 * channels)), [0, 2, 1, 3])
    return tf.reshape(by_row, (-1, 2 * rows, 2 * columns, channels))


def _of_kernel(
    image: tf.Tensor, kernel: tf.Tensor, upstream: tf.Tensor, strides: list[int]
) -> tf.Tensor:
    """The batch takes the place of the channels, and the upstream gradient that of the kernel."""
    borders = [[0, 0] for _ in range(4)]
    for axis in (1, 2):
        reach = (image.shape[axis] - 1) // strides[axis] * strides[axis] + kernel.shape[axis - 1]
        missing = max(reach - image.shape[axis], 0)
        borders[axis] = [missing // 2, missing - missing // 2]
    by_channel, as_kernel = tf.transpose(image, [3, 1, 2, 0]), tf.transpose(upstream, [1, 2, 0, 3])
    found = tf.nn.conv2d(by_channel, as_kernel, 1, borders, dilations=strides)
    return tf.transpose(found[:, : kernel.shape[0], : kernel.shape[1]], [1, 2, 0, 3])
