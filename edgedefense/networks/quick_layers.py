"""Stand-ins for layers that TensorFlow runs slowly on a CPU. They work inside a tf.function."""

import math
from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers

from edgedefense.networks import winograd
from edgedefense.support.host_tuning import cpu_has_bfloat16

Bounds = tuple[float, float]  # that an input is clipped to

_FEWEST_ROUGH_CHANNELS = 16  # so never the frame itself, whose levels bfloat16 would blur
_UNBOUNDED = (-math.inf, math.inf)


def prefers_bfloat16() -> bool:
    return cpu_has_bfloat16() and not tf.config.get_visible_devices("GPU")


def with_quick_layers(model: keras.Model, *, is_rough: bool = False) -> keras.Model:
    """It shares the model's weights. `is_rough` lets the costliest convolutions round more."""

    def stand_in(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.Function):
            return with_quick_layers(layer, is_rough=is_rough)
        if _is_silu(layer):
            return _QuickSilu(_UNBOUNDED)
        if not (is_rough and _is_costly(layer)):
            return layer
        return _RoughConvolution(layer) if prefers_bfloat16() else _WinogradConvolution(layer)

    if not isinstance(model, keras.Function):
        return model
    chosen = {layer: stand_in(layer) for layer in model.layers}
    for clip in filter(lambda each: type(each).__name__ == "Clip", model.operations):
        readers = [node.operation for node in clip._outbound_nodes]
        if len(readers) == 1 and _is_silu(readers[0]) and len(readers[0]._inbound_nodes) == 1:
            chosen[clip], chosen[readers[0]] = (
                _QuickSilu((clip.x_min, clip.x_max)),
                layers.Identity(autocast=False),
            )
    if all(old is new for old, new in chosen.items()):
        return model
    return keras.models.clone_model(model, clone_function=lambda each: chosen.get(each, each))


def _is_silu(layer: keras.Operation) -> bool:
    return type(layer) is layers.Activation and layer.activation is keras.activations.silu


def _is_costly(layer: keras.Layer) -> bool:
    is_plain = type(layer) is layers.Conv2D and layer.use_bias and layer.groups == 1
    if not (is_plain and layer.data_format == "channels_last"):
        return False
    return layer.kernel_size != (1, 1) and layer.kernel.shape[2] >= _FEWEST_ROUGH_CHANNELS


class _RoughConvolution(keras.Layer):
    def __init__(self, plain: layers.Conv2D) -> None:
        super().__init__(autocast=False)
        self._plain = plain
        self._values = tuple(each.astype("bfloat16") for each in plain.get_weights())

    def compute_output_spec(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return self._plain.compute_output_spec(x)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        (kernel, bias), plain = map(tf.constant, self._values), self._plain
        x = plain.convolution_op(tf.cast(x, tf.bfloat16), kernel)
        return plain.activation(tf.nn.bias_add(x, bias))


class _WinogradConvolution(keras.Layer):
    def __init__(self, plain: layers.Conv2D) -> None:
        super().__init__(autocast=False)
        self._plain, self._values = plain, tuple(plain.get_weights())

    def compute_output_spec(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return self._plain.compute_output_spec(x)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        (kernel, bias), plain = self._values, self._plain
        if not winograd.suits(plain, x.shape):
            return plain(x)
        with tf.init_scope():
            spread = winograd.spread(kernel, x.shape).numpy()
        return plain.activation(tf.nn.bias_add(winograd.convolved(x, tf.constant(spread)), bias))


class _QuickSilu(keras.Layer):
    """One pass over the tensor each way. TensorFlow's own takes as long as the convolutions."""

    def __init__(self, bounds: Bounds) -> None:
        super().__init__(autocast=False)
        self._bounds = bounds

    def compute_output_spec(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(x.shape, x.dtype)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def silu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return _value(x, *self._bounds), lambda upstream: _slope(x, upstream, *self._bounds)

        return silu(x)


@tf.function(jit_compile=True, autograph=False)
def _value(x: tf.Tensor, low: float, high: float) -> tf.Tensor:
    wide = tf.clip_by_value(tf.cast(x, tf.float32), low, high)
    return tf.cast(wide * _sigmoid(wide), x.dtype)


@tf.function(jit_compile=True, autograph=False)
def _slope(x: tf.Tensor, upstream: tf.Tensor, low: float, high: float) -> tf.Tensor:
    wide = tf.cast(x, tf.float32)
    gate, is_clipped = _sigmoid(wide), (wide < low) | (wide > high)
    slope = tf.where(is_clipped, 0.0, gate * (1 + wide * (1 - gate)))
    return tf.cast(tf.cast(upstream, tf.float32) * slope, x.dtype)


def _sigmoid(x: tf.Tensor) -> tf.Tensor:
    return 0.5 + 0.5 * tf.tanh(0.5 * x)
