"""From float TFLite to int8."""

import copy
from collections.abc import Iterable

import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert import mlir_quantize
from threadpoolctl import threadpool_limits

from edgedefense.data.images import Pixels, to_unit_range
from edgedefense.errors import JobError
from edgedefense.networks.layer_names import CLIP, SHUFFLE, TO_GRAY, TO_RGB
from edgedefense.networks.tflite.graph import Code, Graph, Operator, schema
from edgedefense.networks.tflite.litert import interpreter_for
from edgedefense.specs.weights_file import TrainingRecord
from edgedefense.toolchain.clamps import Ranges, absorb_clamps
from edgedefense.toolchain.trained_ranges import as_trained
from edgedefense.toolchain.weight_grids import keep_grid
from edgedefense.toolchain.weight_rounding import WEIGHTED, LayerInputs

_CLAMPS = (Code.MINIMUM, Code.MAXIMUM, Code.RELU, Code.RELU_0_TO_1)
_FLAT_BELOW: dict[tuple[int, ...], int] = {(Code.LOGISTIC, Code.MUL): -6, (Code.HARD_SWISH,): -3}
# Only the highest logits decide, and coarse ones tie, so the lowest few give up their range.
_LOGITS_GIVEN_UP_PERCENT = 5
# A few calibration photos never reach the classifier's greatest confidence.
_LOGITS_HEADROOM = 1.75


def quantize(
    float_tflite: bytes,
    frames: Iterable[Pixels],
    output_range: tuple[float, float] | None = None,
    trained: TrainingRecord | None = None,
    *,
    are_users: bool = False,
) -> bytes:
    """The input is a frame's bytes less 128, and so is the image that the defense hands on."""
    graph = Graph(float_tflite)
    layers = {operator: LayerInputs(graph, operator) for operator in _weighted_operators(graph)}
    shown = [(operator.inputs[0], inputs) for operator, inputs in layers.items()]
    ranges, logits = _calibrate(graph, frames, shown)
    named = (graph.operator_named(name) for name in (SHUFFLE, TO_RGB, TO_GRAY))
    images = [operator.outputs[0] for operator in named if operator]
    images += _replace_clip_by_saturation(graph)
    bounds = absorb_clamps(graph)
    ranges = as_trained(graph, ranges, bounds, trained or {}, may_narrow=not are_users)
    _give_up_flat_tails(graph, ranges)
    for image in (graph.input, *images):
        ranges[image] = (0.0, 1.0)
    ranges[graph.output] = output_range or _logits_range(logits, ranges[graph.output])
    for tensor, (low, high) in ranges.items():
        graph.tensors[tensor].quantization = schema.QuantizationParametersT(min=[low], max=[high])
    by_name = {graph.name(operator.outputs[0]): operator for operator in layers}
    int8 = {"input_data_type": tf.int8, "output_data_type": tf.int8}
    quantized = Graph(mlir_quantize(graph.to_bytes(), fully_quantize=True, **int8))
    for tensor in quantized.tensors:  # one that took in a pad has both names
        tensor.name = tensor.name.partition(b";")[0]
    with threadpool_limits(1, "blas"):  # so that the number of cores changes no bit
        for operator in _weighted_operators(quantized):
            exact = by_name[quantized.name(operator.outputs[0])]
            if not keep_grid(graph, exact, quantized, operator):
                layers[exact].round_into(quantized, operator)
    return quantized.to_bytes()


def _weighted_operators(graph: Graph) -> list[Operator]:
    return [op for op in graph.operators if graph.code(op) in WEIGHTED and graph.data(op.inputs[1])]


def _calibrate(
    graph: Graph, frames: Iterable[Pixels], layers: list[tuple[int, LayerInputs]]
) -> tuple[Ranges, np.ndarray]:
    """Returns each tensor's range and each frame's logits, and shows each layer its input."""
    # The converter's own calibrator widens an addition's input to the range of its output,
    # because they share memory. Making every tensor an output avoids that, and allows XNNPACK.
    made = (tensor for operator in graph.operators for tensor in operator.outputs)
    tensors = [tensor for tensor in made if graph.tensors[tensor].type == schema.TensorType.FLOAT32]
    observed = copy.copy(graph)
    observed.outputs = tensors
    interpreter = interpreter_for(observed.to_bytes())
    outputs = (interpreter.tensor(output["index"]) for output in interpreter.get_output_details())
    views = dict(zip(tensors, outputs, strict=True))
    frame_index = interpreter.get_input_details()[0]["index"]
    lows, highs, logits = np.zeros(len(tensors)), np.zeros(len(tensors)), []
    for frame in frames:
        image = to_unit_range(frame)[None]
        interpreter.set_tensor(frame_index, image)
        interpreter.invoke()
        lows = np.minimum(lows, [view().min() for view in views.values()])
        highs = np.maximum(highs, [view().max() for view in views.values()])
        logits.append(views[graph.output]().copy())
        for source, inputs in layers:
            inputs.observe(image if source == graph.input else views[source]())
    if not np.isfinite([lows, highs]).all():
        layer = graph.name(tensors[np.argmin(np.isfinite(lows + highs))])
        raise JobError(f"the layer {layer} gives infinite or undefined values; check its weights")
    return dict(zip(tensors, zip(lows, highs, strict=True), strict=True)), np.array(logits)


def _give_up_flat_tails(graph: Graph, ranges: Ranges) -> None:
    """SiLU and hard swish give about zero for all of a long tail, so it needs no levels."""
    for tensor, (low, high) in ranges.items():
        readers = [operator for operator in graph.operators if tensor in operator.inputs]
        if (flat_below := _FLAT_BELOW.get(tuple(map(graph.code, readers)))) and (
            len(readers) == 1 or graph.only_reader(readers[0].outputs[0]) is readers[1]
        ):
            ranges[tensor] = max(low, flat_below), high


def _logits_range(logits: np.ndarray, reached: tuple[float, float]) -> tuple[float, float]:
    if logits[0].size == 2:  # a score follows from their difference, so neither may give way
        high = max(np.abs(logits).max() * _LOGITS_HEADROOM, -reached[0], reached[1])
        return -high, high
    low, high = np.percentile(logits, [_LOGITS_GIVEN_UP_PERCENT, 100])
    return min(low, 0), max(high * _LOGITS_HEADROOM, reached[1])


def _replace_clip_by_saturation(graph: Graph) -> list[int]:
    """An int8 tensor with the range [0, 1] clips itself, which saves passes over the image."""
    clamps = [
        operator
        for operator in graph.operators
        if graph.name(operator.outputs[0]).partition("/")[0] == CLIP
        and graph.code(operator) in _CLAMPS
    ]
    if not clamps:
        return []
    clipped = clamps[-1].outputs[0]
    producer = next(op for op in graph.operators if op.outputs[0] == clamps[0].inputs[0])
    graph.tensors[clipped].name = graph.tensors[producer.outputs[0]].name
    producer.outputs = [clipped]
    graph.operators = [operator for operator in graph.operators if operator not in clamps]
    only_copies = graph.code(producer) == Code.MIRROR_PAD  # so its input must saturate too
    return [clipped, producer.inputs[0]] if only_copies else [clipped]
