"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbasis of each layer's gradients.

These networks are small, so the rotations cost little beside a step's convolutions.
"""

from collections.abc import Sequence

import tensorflow as tf

_MOMENTUM_DECAY = 0.95
_VARIANCE_DECAY = 0.99
_EPSILON = 1e-10
_MOST_ROWS = 1000  # larger layers, which are full EDSR's, get plain Adam: rotating costs too much


class _Moments:
    """One weight's state. A kernel is seen as a matrix with a column for each output."""

    def __init__(self, weight: tf.Variable, rotates: bool) -> None:
        self.weight = weight
        self.shape = tuple(tf.reshape(weight, (-1, weight.shape[-1])).shape)
        self.momentum = tf.Variable(tf.zeros(self.shape))
        self.variance = tf.Variable(tf.zeros(self.shape))
        sides = self.shape if rotates and 1 < self.shape[0] <= _MOST_ROWS else ()
        self.covariances = [tf.Variable(tf.zeros((side, side))) for side in sides]
        self.bases = [tf.Variable(tf.eye(side)) for side in sides]

    def step(self, gradient: tf.Tensor, rate: tf.Tensor) -> None:
        gradient = tf.reshape(gradient, self.shape)
        momentum = _blend(self.momentum, gradient, _MOMENTUM_DECAY)
        if self.bases:
            left, right = self.bases
            _blend(self.covariances[0], tf.matmul(gradient, gradient, transpose_b=True))
            _blend(self.covariances[1], tf.matmul(gradient, gradient, transpose_a=True))
            gradient = tf.matmul(left, gradient, transpose_a=True) @ right
            momentum = tf.matmul(left, momentum, transpose_a=True) @ right
        direction = momentum / (tf.sqrt(_blend(self.variance, tf.square(gradient))) + _EPSILON)
        if self.bases:
            direction = tf.matmul(left @ direction, right, transpose_b=True)
        self.weight.assign_sub(rate * tf.reshape(direction, self.weight.shape))

    def refresh_bases(self) -> None:
        """One power iteration, with the variances kept beside their directions."""
        for axis, (covariance, basis) in enumerate(zip(self.covariances, self.bases, strict=True)):
            stretched = covariance @ basis
            order = tf.argsort(tf.reduce_sum(basis * stretched, 0), direction="DESCENDING")
            self.variance.assign(tf.gather(self.variance, order, axis=axis))
            stretched = tf.gather(stretched, order, axis=1)
            scale = tf.reduce_max(tf.abs(stretched)) + 1e-30  # QR underflows on tiny gradients
            basis.assign(tf.linalg.qr(stretched / scale).q)


class Soap:
    def __init__(self, weights: Sequence[tf.Variable], *, rotates: bool = True) -> None:
        self._moments = [_Moments(weight, rotates) for weight in weights]
        self.variables = [
            variable
            for moments in self._moments
            for variable in (
                moments.momentum,
                moments.variance,
                *moments.covariances,
                *moments.bases,
            )
        ]

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, step: tf.Tensor) -> None:
        """`step` counts from 1."""
        rate *= tf.sqrt(1 - _VARIANCE_DECAY**step) / (1 - _MOMENTUM_DECAY**step)
        for moments, gradient in zip(self._moments, gradients, strict=True):
            moments.step(gradient, rate)

    @tf.function(autograph=False)
    def refresh_bases(self) -> None:
        for moments in self._moments:
            moments.refresh_bases()


def _blend(average: tf.Variable, value: tf.Tensor, decay: float = _VARIANCE_DECAY) -> tf.Tensor:
    return average.assign_add((1 - decay) * (value - average))
