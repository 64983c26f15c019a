"""A tf.function that several threads may call at once."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class ConcurrentGraph:
    """Each call in flight gets a graph of its own.

    Two threads in one graph crash TensorFlow on ResNet-50's gradient.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._idle: list[Callable[..., Any]] = []

    def __call__(self, *arguments: Any) -> Any:
        try:
            graph = self._idle.pop()
        except IndexError:
            # Not XLA, whose depthwise convolutions are ten times slower on a CPU.
            graph = tf.function(lambda *a: self._function(*a), jit_compile=False, autograph=False)
        try:
            return graph(*arguments)
        finally:
            self._idle.append(graph)
