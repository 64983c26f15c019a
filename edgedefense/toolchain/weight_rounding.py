"""Rounding weights so that the errors cancel (after Frantar et al., arXiv 2210.17323).

Rounding each weight to its nearest level is the largest error in an int8 MobileNet-V2. A layer's
inputs are correlated, so the weights that are not yet rounded can make up for each one that is,
and the bias for what remains on average.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgedefense.networks.tflite.graph import Code, Graph, Operator

WEIGHTED = (Code.CONV_2D, Code.DEPTHWISE_CONV_2D, Code.FULLY_CONNECTED)
_WINDOWS_PER_FRAME = 128
_LEAST_DAMPING = 1e-3
_MOST_INPUTS_AT_ONCE, _INPUTS_PER_GROUP = 2048, 512


class LayerInputs:
    """A sample of what one layer's kernel is multiplied with, in the float graph."""

    def __init__(self, graph: Graph, operator: Operator) -> None:
        self._is_depthwise = graph.code(operator) == Code.DEPTHWISE_CONV_2D
        self._shape = graph.shape(operator.inputs[1])
        options, channels = operator.builtinOptions, graph.shape(operator.inputs[0])[-1]
        is_dilated = any(getattr(options, f"dilation{axis}Factor", 1) > 1 for axis in "HW")
        self._is_plain = not is_dilated and (self._is_depthwise or self._shape[-1] == channels)
        self._weights = np.frombuffer(graph.data(operator.inputs[1]), "<f4")
        self._random = np.random.default_rng(0)
        self._samples: list[np.ndarray] = []

    def observe(self, values: np.ndarray) -> None:
        if len(self._shape) == 2:
            self._samples.append(values.reshape(1, -1, self._shape[1]).copy())
        elif (
            self._is_plain
            and values.shape[1] >= self._shape[1]
            and values.shape[2] >= self._shape[2]
        ):
            windows = sliding_window_view(values[0], self._shape[1:3], axis=(0, 1))
            rows, columns = (
                self._random.integers(n, size=_WINDOWS_PER_FRAME) for n in windows.shape[:2]
            )
            # In the kernel's order, and then in memory's: strided products take ten times as long.
            chosen = np.ascontiguousarray(np.moveaxis(windows, 2, -1)[rows, columns])
            groups = values.shape[3] if self._is_depthwise else 1
            by_group = chosen.reshape(_WINDOWS_PER_FRAME, -1, groups).transpose(2, 0, 1)
            self._samples.append(np.ascontiguousarray(by_group))

    def round_into(self, graph: Graph, operator: Operator) -> None:
        """Replaces the weights, and corrects the bias, of the same layer in the int8 graph."""
        if not self._samples:
            return
        kernel, bias = [*operator.inputs, -1][1:3]
        steps = np.asarray(graph.tensors[kernel].quantization.scale, np.float64)
        inputs = np.concatenate(self._samples, axis=1, dtype=np.float64)  # group, sample, input
        if self._is_depthwise:
            exact = (self._weights.reshape(-1, self._shape[3]) / steps).T
            exact = exact.reshape(len(inputs), -1, exact.shape[1]).transpose(0, 2, 1)
        else:
            exact = (self._weights.reshape(self._shape[0], -1).T / steps)[None]
        mean = inputs.mean(axis=1, keepdims=True) * (bias >= 0)
        rounded = round_with_feedback(exact, inputs - mean)
        stored = rounded.transpose(1, 0, 2) if self._is_depthwise else rounded[0].T
        graph.set_data(kernel, stored.astype(np.int8))
        if bias >= 0:
            input_step = graph.tensors[operator.inputs[0]].quantization.scale[0]
            correction = np.rint((mean @ (exact - rounded)).ravel() / input_step)
            graph.set_data(
                bias, (np.frombuffer(graph.data(bias), "<i4") + correction).astype("<i4")
            )


def round_with_feedback(exact: np.ndarray, inputs: np.ndarray, most: int = 127) -> np.ndarray:
    """`exact` is (group, input, output) in int8 steps, and `inputs` is (group, sample, input)."""
    samples, size = inputs.shape[1:]
    if size > _MOST_INPUTS_AT_ONCE:  # time grows with their cube, and memory with their square
        count = -(-size // _INPUTS_PER_GROUP)
        groups = zip(np.array_split(exact, count, 1), np.array_split(inputs, count, 2), strict=True)
        return np.concatenate([round_with_feedback(*group, most) for group in groups], axis=1)
    covariance = inputs.transpose(0, 2, 1) @ inputs
    # Few samples say little about correlation, so they lean towards plain rounding.
    typical = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / size
    covariance += (typical * max(_LEAST_DAMPING, size / samples) + 1e-12) * np.eye(size)
    feedback = np.linalg.cholesky(np.linalg.inv(covariance))
    rounded, errors = np.empty_like(exact), np.empty_like(exact)
    for index in range(size):
        wanted = exact[:, index] - (feedback[:, index, None, :index] @ errors[:, :index])[:, 0]
        rounded[:, index] = np.clip(np.rint(wanted), -most, most)
        errors[:, index] = (wanted - rounded[:, index]) / feedback[:, index, index, None]
    return rounded
