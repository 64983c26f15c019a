"""A tf.function that several threads may call at once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

_TRACING = threading.RLock()
_ARRAYS = (np.ndarray, np.generic, tf.Tensor)
# The quick executor holds its thread while one of these waits for another, and may wait for ever.
_BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}


@contextmanager
def on_the_calling_thread() -> Iterator[None]:
    """On a CPU. TensorFlow's usual executor spends a tenth of a small graph's time scheduling."""
    runtime = context.context()
    usual = runtime.function_call_options
    runtime.function_call_options = _call_options() or usual
    try:
        yield
    finally:
        runtime.function_call_options = usual


@cache
def _call_options() -> Any:
    if tf.config.get_visible_devices("GPU"):
        return None
    # When memory is short, that optimizer would add operations that this executor cannot run.
    rewrites = (config := context.context().config).graph_options.rewrite_options
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    return context.FunctionCallOptions("SINGLE_THREADED_EXECUTOR", config)


class ConcurrentGraph:
    """Each call in flight gets a graph of its own, and one graph is traced at a time.

    Two threads in one graph crash TensorFlow on ResNet-50's gradient, and two that trace at once
    corrupt the state of any function that both call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._idle: defaultdict[Hashable, list[Any]] = defaultdict(list)

    def __call__(self, *arguments: Any) -> Any:
        """Arrays are the graph's inputs. Any other value is a constant, with a graph of its own."""
        if not tf.executing_eagerly():  # part of a larger graph, so it shares nothing
            return self._function(*arguments)
        flat = tf.nest.flatten(arguments)
        tensors = [tf.convert_to_tensor(each) for each in flat if isinstance(each, _ARRAYS)]
        idle = self._idle[
            tuple((*each.shape, each.dtype) if isinstance(each, _ARRAYS) else each for each in flat)
        ]
        try:
            graph, executor = idle.pop()
        except IndexError:
            graph = self._traced(arguments, tensors)
            has_branches = any(each.type in _BRANCHES for each in graph.graph.get_operations())
            executor = nullcontext if has_branches else on_the_calling_thread
        try:
            with executor():
                # A tf.function's check of its arguments takes as long as a small network does.
                return graph._call_flat(tensors, graph.captured_inputs)
        finally:
            idle.append((graph, executor))

    def _traced(self, arguments: tuple[Any, ...], tensors: list[tf.Tensor]) -> Any:
        def of_tensors(*inputs: tf.Tensor) -> Any:
            given = iter(inputs)
            return self._function(
                *tf.nest.map_structure(
                    lambda each: next(given) if isinstance(each, _ARRAYS) else each, arguments
                )
            )

        # Not XLA, whose depthwise convolutions are ten times slower on a CPU.
        function = tf.function(of_tensors, jit_compile=False, autograph=False)
        with _TRACING, on_the_calling_thread():  # conditions are traced for the executor in use
            return function.get_concrete_function(*map(tf.TensorSpec.from_tensor, tensors))
