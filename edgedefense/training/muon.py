"""Muon (Jordan et al., 2024) for convolutions that are normalised, and Adam for all else."""

from typing import Any

import keras
from keras import ops

_MOMENTUM = 0.85
_NEWTON_SCHULZ, _ROUNDS = (3.4445, -4.7750, 2.0315), 4
_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.99


class Muon:
    """Steps alike in every direction of a kernel. Its length is held, so the rate is an angle."""

    def __init__(self, kernel: keras.Variable) -> None:
        self.weight = kernel
        self.variables = [keras.Variable(ops.zeros(kernel.shape))]

    def apply(self, gradient: Any, rate: Any, count: Any) -> None:
        (kept,), filters = self.variables, self.weight.shape[-1]
        kept.assign(velocity := _MOMENTUM * kept.value + gradient)
        ahead = ops.reshape(gradient + _MOMENTUM * velocity, (-1, filters))
        moved = self.weight.value - ops.reshape(_orthogonal(ahead, rate), self.weight.shape)
        self.weight.assign(moved * (filters**0.5 / _length(moved)))


class Adam:
    def __init__(self, weight: keras.Variable, share_of_rate: float) -> None:
        self.weight, self._share = weight, share_of_rate
        self.variables = [keras.Variable(ops.zeros(weight.shape)) for _ in range(2)]

    def apply(self, gradient: Any, rate: Any, count: Any) -> None:
        mean, square = self.variables
        mean.assign(first := _FIRST_DECAY * mean.value + (1 - _FIRST_DECAY) * gradient)
        square.assign(second := _SECOND_DECAY * square.value + (1 - _SECOND_DECAY) * gradient**2)
        size = rate * self._share * ops.sqrt(1 - _SECOND_DECAY**count) / (1 - _FIRST_DECAY**count)
        self.weight.assign_sub(size * first / (ops.sqrt(second) + 1e-8))


def _orthogonal(matrix: Any, size: Any) -> Any:
    """The same singular vectors, with every singular value near `size`.

    A kernel is far longer than wide, so the rounds work on its small Gram matrix.
    """
    is_wide, (first, third, fifth) = matrix.shape[0] < matrix.shape[1], _NEWTON_SCHULZ
    gram = ops.einsum("ik,jk->ij" if is_wide else "ki,kj->ij", matrix, matrix)
    energy, same = ops.trace(gram) + 1e-30, ops.eye(gram.shape[0])
    gram, whole = gram / energy, None
    for _ in range(_ROUNDS):
        factor = first * same + third * gram + fifth * (gram @ gram)
        gram, whole = factor @ gram @ factor, factor if whole is None else whole @ factor
    whole *= size * ops.rsqrt(energy)
    return whole @ matrix if is_wide else matrix @ whole


def _length(tensor: Any) -> Any:
    return ops.sqrt(ops.sum(tensor * tensor)) + 1e-20
