"""The mean of the weights along a run (Izmailov et al., arXiv 1803.05407)."""

import keras
import numpy as np

from edgedefense.training.backends import Variables


class WeightAverage:
    def __init__(self, weights: Variables) -> None:
        self._weights, self._count = weights, keras.Variable(np.float32(0))
        self._means = [keras.Variable(weight.numpy()) for weight in weights]
        self.state = [*self._means, self._count]

    def add_latest(self) -> None:
        self._count.assign_add(1)
        for mean, weight in zip(self._means, self._weights, strict=True):
            mean.assign_add((weight.value - mean.value) / self._count.value)

    def put_in_place(self) -> None:
        for mean, weight in zip(self._means, self._weights, strict=True):
            weight.assign(mean.value)
