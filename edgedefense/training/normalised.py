"""A classifier with batch normalisation put back after its convolutions, for training.

A deployed classifier has that folded away, and collapses if it is trained as it is.
"""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from edgedefense.training.backends import backend

_EPSILON = 1e-4
_WEIGHTED = (layers.Conv2D, layers.DepthwiseConv2D, layers.Dense)


def weighted_layers(model: keras.Model) -> list[keras.Layer]:
    return [layer for layer in model.layers if isinstance(layer, _WEIGHTED)]


class NormalisedConvolution(keras.Layer):
    """Its filters have unit length, and its gain and offset are in units of the layer's output.

    So one learning rate suits every layer, whatever scales the file came with.
    """

    def __init__(self, plain: keras.Layer, precision: str) -> None:
        super().__init__(name=plain.name, autocast=False)
        self.plain, self._precision, self._unit = plain, precision, 1.0
        self.is_depthwise = isinstance(plain, layers.DepthwiseConv2D)
        self.filters = keras.Variable(plain.kernel.numpy())
        self.gain, self.offset, self.mean, self.variance = (
            keras.Variable(np.full(plain.bias.shape, value, np.float32)) for value in (1, 0, 0, 1)
        )
        self.batch_moments: Any = None  # of the latest call in training

    def start_from(self, outputs: np.ndarray, *, is_trained: bool, seed: int) -> None:
        """From what the plain layer gave. A trained one goes on giving just that."""
        kernel = self.plain.kernel.numpy()
        lengths = np.sqrt(np.square(kernel).sum((0, 1) if self.is_depthwise else (0, 1, 2)))
        is_dead = lengths <= 1e-6 * lengths.max()
        fresh = np.random.default_rng(seed).normal(
            0, (lengths.size / kernel.size) ** 0.5, kernel.shape
        )
        lengths = np.where(is_dead, 1, lengths)
        self.filters.assign(np.where(is_dead, fresh, kernel / lengths).astype(np.float32))
        lengths, mean = lengths.ravel(), outputs.mean((0, 1, 2), np.float64).astype(np.float32)
        self.mean.assign((mean - self.plain.bias.numpy()) / lengths)
        self.variance.assign(np.square(outputs - mean).mean((0, 1, 2)) / lengths**2)
        if is_trained:
            gain = np.sqrt(self.variance.numpy() + _EPSILON) * lengths * ~is_dead.ravel()
            self._unit = float(np.sqrt(np.mean(gain**2))) or 1.0
            self.gain.assign(gain / self._unit)
            self.offset.assign(mean / self._unit)

    def folded(self) -> tuple[Any, Any]:
        """The kernel and the bias that are deployed."""
        factor = self._unit * self.gain * ops.rsqrt(self.variance + _EPSILON)
        by_filter = ops.reshape(factor, self.filters.shape[2:]) if self.is_depthwise else factor
        return self.filters * by_filter, self._unit * self.offset - factor * self.mean

    def compute_output_spec(
        self, x: keras.KerasTensor, training: bool = False
    ) -> keras.KerasTensor:
        return self.plain.compute_output_spec(x)

    def call(self, x: Any, training: bool = False) -> Any:
        if not training:
            kernel, bias = self.folded()
            return ops.add(self._convolved(x, kernel), ops.cast(bias, self._precision))
        gain, offset = self._unit * self.gain, self._unit * self.offset
        x = self._convolved(x, self.filters.value)
        result, *moments = backend.normalised(x, gain, offset, _EPSILON)
        self.batch_moments = ops.stack(moments)
        return result

    def _convolved(self, x: Any, kernel: Any) -> Any:
        (x, kernel), plain = (ops.cast(each, self._precision) for each in (x, kernel)), self.plain
        if (result := backend.quicker_convolution(plain, x, kernel)) is not None:
            return result
        convolve = ops.depthwise_conv if self.is_depthwise else ops.conv
        return convolve(x, kernel, plain.strides, plain.padding, dilation_rate=plain.dilation_rate)


class NormalisedModel:
    """`plain` is flat, and each of its convolutions has a bias and no activation of its own."""

    def __init__(
        self, plain: keras.Model, inputs: np.ndarray, precision: str, *, is_trained: bool
    ) -> None:
        self.plain = plain
        hidden = weighted_layers(plain)[:-1]
        on_images = [each for each in hidden if np.prod(each.output.shape[1:-1]) > 1]
        stand_ins = {
            each.name: NormalisedConvolution(each, precision)
            for each in on_images
            if not isinstance(each, layers.Dense)
        }
        self.convolutions = list(stand_ins.values())
        if stand_ins:
            observed = keras.Model(plain.input, [each.plain.output for each in self.convolutions])
            outputs = keras.tree.flatten(observed(inputs))
            for seed, (each, output) in enumerate(zip(self.convolutions, outputs, strict=True)):
                each.start_from(np.asarray(output), is_trained=is_trained, seed=seed)
        self.other_layers = [each for each in weighted_layers(plain) if each.name not in stand_ins]
        self._model = backend.quick(plain, stand_ins)

    def __call__(self, inputs: Any, *, training: bool = False) -> Any:
        return ops.cast(self._model(inputs, training=training), "float32")

    def folded(self) -> keras.Model:
        for each in self.convolutions:
            each.plain.set_weights([np.asarray(part) for part in each.folded()])
        return self.plain
