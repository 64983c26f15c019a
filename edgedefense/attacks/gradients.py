"""The gradient of the attacker's loss through whatever the threat lets the attacker see."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from edgedefense.networks.concurrent_graph import ConcurrentGraph

# From a batch of images in [0, 1] to logits.
Differentiable = Callable[[tf.Tensor], tf.Tensor]


class Probe(NamedTuple):
    loss: float
    gradient: np.ndarray
    fooled: bool


class Shrink(NamedTuple):
    """The image is resized to this size and set on black at this place."""

    top: int
    left: int
    height: int
    width: int


class Victim:
    def __init__(self, model: Differentiable) -> None:
        self._model = model
        self._probe = ConcurrentGraph(self._trace)
        self._resized: dict[tuple[int, int], Victim] = {}

    def at_size(self, size: tuple[int, int] | None) -> "Victim":
        """The same model behind a bilinear resize."""
        if size is None:
            return self
        resized = Victim(lambda image: self._model(tf.image.resize(image, size)))
        return self._resized.setdefault(size, resized)

    def probe(self, image: np.ndarray, label: int, shrink: Shrink | None = None) -> Probe:
        place = None if shrink is None else np.array(shrink, np.int32)
        loss, gradient, best = self._probe(image[None], np.array([label], np.int32), place)
        return Probe(float(loss.numpy()[0]), gradient.numpy()[0], int(best.numpy()[0]) != label)

    def _trace(self, image: tf.Tensor, label: tf.Tensor, place: tf.Tensor) -> tuple[tf.Tensor, ...]:
        seen = image
        if place is not None:
            corner, size = place[:2], place[2:]
            margins = tf.stack([corner, tf.shape(image)[1:3] - corner - size], axis=1)
            padding = tf.pad(margins, [[1, 1], [0, 0]])
            seen = tf.ensure_shape(tf.pad(tf.image.resize(image, size), padding), image.shape)
        logits = self._model(seen)
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(label, logits)
        return loss, tf.gradients(loss, image)[0], tf.argmax(logits, axis=1)
