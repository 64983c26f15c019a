"""A model whose weights are constants, for quick gradients with respect to its input."""

from collections.abc import Callable

import keras
import tensorflow as tf

_OVERRIDES = {"Conv2D": "EdgedefenseFrozenConv2D"}


def frozen(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    """For use inside a tf.function. oneDNN packs constant kernels once, not at each call."""
    values = [(variable, variable.numpy()) for variable in model.variables]

    def call(x: tf.Tensor) -> tf.Tensor:
        constants = [(variable, tf.constant(value)) for variable, value in values]
        graph = tf.compat.v1.get_default_graph()
        with keras.StatelessScope(constants), graph.gradient_override_map(_OVERRIDES):
            return model(x)

    return call


@tf.RegisterGradient(_OVERRIDES["Conv2D"])
def _input_gradient(operation: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor, None]:
    """Where it can be, it is another convolution: three times quicker than TensorFlow's own."""
    image, kernel = operation.inputs
    strides, padding, dilations = map(operation.get_attr, ("strides", "padding", "dilations"))
    height, width = kernel.shape[:2]
    is_centred = (height, width) == (1, 1) or (padding == b"SAME" and height * width % 2)
    if is_centred and {*strides, *dilations} == {1}:
        turned = tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])
        return tf.nn.conv2d(upstream, turned, 1, "SAME"), None
    settings = {"strides": strides, "padding": padding.decode(), "dilations": dilations}
    return tf.compat.v1.nn.conv2d_backprop_input(
        tf.shape(image), kernel, upstream, **settings
    ), None
