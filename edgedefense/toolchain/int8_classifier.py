"""A user's int8 .tflite classifier, joined to a defense without changing any of its numbers."""

import struct
from collections.abc import Iterable
from pathlib import Path

import keras
import numpy as np

from edgedefense.errors import InputError
from edgedefense.images import Pixels
from edgedefense.networks.subpixel import rgb_input
from edgedefense.networks.user_models import NORMALISE, shape_of_classifier
from edgedefense.sizes import Size
from edgedefense.toolchain.lowering import lower, name_tensors, pointwise
from edgedefense.toolchain.quantization import interpreter_for, quantize
from edgedefense.toolchain.tflite_graph import Code, Graph, schema

_ENDINGS = (Code.DEQUANTIZE, Code.QUANTIZE, Code.SOFTMAX)


def tflite_shape(path: Path) -> tuple[Size | None, int]:
    graph = _read(path)
    ends = ([graph.input], graph.outputs)
    return shape_of_classifier(
        path, *([(graph.name(t), tuple(graph.shape(t))) for t in end] for end in ends)
    )


def behind_front(
    path: Path,
    input_range: tuple[float, float],
    front: keras.Model | None,
    size: Size,
    frames: Iterable[Pixels],
) -> bytes:
    """The front, a convolution that gives the classifier's own input levels, and the classifier."""
    body, (low, high) = _read(path), input_range
    image = rgb_input()
    # This stands where a classifier would, so that the front has something to hand its image to.
    stand_in = keras.Model(image, keras.layers.Rescaling(2.0, name=NORMALISE)(image))
    head = Graph(lower(front, stand_in, size))
    last = head.operators.pop()
    levels = pointwise(head, last.inputs[0], np.eye(3) * (high - low), np.full(3, low), NORMALISE)
    head.operators.append(levels)
    head.outputs = levels.outputs
    wanted = body.tensors[body.input].quantization
    ends = (np.array([-128, 127]) - wanted.zeroPoint[0]) * wanted.scale[0]
    if ends[1] - ends[0] > 2 * (high - low) or (high - low) > 2 * (ends[1] - ends[0]):
        raise InputError(
            f"{path} was quantized for inputs from {ends[0]:.3g} to {ends[1]:.3g}, which is far "
            f"from --input-range {low:g},{high:g}; correct that"
        )
    joined = Graph(quantize(head.to_bytes(), frames, output_range=(ends[0], ends[1])))
    joined.tensors[joined.output].quantization = wanted
    joined.append(body)
    return joined.to_bytes()


def _read(path: Path) -> Graph:
    """Without its conversions from and to float or uint8, and without its softmax."""
    try:
        interpreter_for(content := path.read_bytes())
        graph = Graph(content)
    except (ValueError, RuntimeError, IndexError, TypeError, struct.error) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} is not a TFLite model that can be run: {reason}") from None
    if len(graph.main.inputs) != 1 or len(graph.outputs) != 1 or not graph.operators:
        raise InputError(f"{path} is not an image classifier: it needs one input and one output")
    if len(graph.operators) > 1 and graph.code(graph.operators[0]) == Code.QUANTIZE:
        graph.input = graph.operators.pop(0).outputs[0]
    while len(graph.operators) > 1 and graph.code(graph.operators[-1]) in _ENDINGS:
        graph.outputs = graph.operators.pop().inputs[:1]
    for end in (graph.input, graph.output):
        if graph.tensors[end].type != schema.TensorType.INT8:
            raise InputError(
                f"{path} is not int8 throughout (see {graph.name(end)}); pass the .keras model, "
                "and the build will quantize it"
            )
    paths = (graph.name(operator.outputs[0]).split(";")[-1] for operator in graph.operators)
    name_tensors(graph, [path.split("/")[-2:][0] for path in paths])
    return graph
