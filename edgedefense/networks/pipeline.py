"""The float pipeline: filters, the defense's network, the classifier."""

from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from edgedefense.defense import Defense
from edgedefense.filters import apply_filters
from edgedefense.images import Pixels, to_unit_range
from edgedefense.networks.super_resolution import load_sr


def load_front(defense: Defense) -> keras.Model | None:
    """The network that stands between the filters and the classifier."""
    return load_sr(defense.network, defense.weights) if defense.network else None


class FloatPipeline:
    def __init__(self, defense: Defense, classifier: keras.Model) -> None:
        self._defense = defense
        front = load_front(defense)
        self._networks = tf.function(lambda x: classifier(x if front is None else front(x)))

    def logits(self, frames: Iterable[Pixels]) -> np.ndarray:
        filtered = (to_unit_range(apply_filters(self._defense, frame)) for frame in frames)
        return np.concatenate([self._networks(image[None]).numpy() for image in filtered])
