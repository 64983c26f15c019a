"""An int8 tensor saturates at the ends of its range, so a clamp after a layer needs no operator."""

import numpy as np

from edgedefense.networks.tflite.graph import Code, Graph, Operator, schema
from edgedefense.toolchain.weight_rounding import WEIGHTED

Ranges = dict[int, tuple[float, float]]  # by tensor

_END_OF = {Code.MAXIMUM: 0, Code.MINIMUM: 1}


def absorb_clamps(graph: Graph) -> Ranges:
    """Returns the bounds that each weighted layer's range must then keep within."""
    bounds = {}
    for layer in [each for each in graph.operators if graph.code(each) in WEIGHTED]:
        fused = layer.builtinOptions.fusedActivationFunction
        ends = [-np.inf, 6 if fused == schema.ActivationFunctionType.RELU6 else np.inf]
        while (clamp := graph.only_reader(layer.outputs[0])) and _is_absorbable(graph, clamp):
            end, value = _END_OF[graph.code(clamp)], graph.floats(clamp.inputs[1]).item()
            ends[end] = (max, min)[end](ends[end], value)
            graph.tensors[clamp.outputs[0]].name = graph.tensors[layer.outputs[0]].name
            layer.outputs = list(clamp.outputs)
            graph.operators.remove(clamp)
        bounds[layer.outputs[0]] = ends[0], ends[1]
    return bounds


def _is_absorbable(graph: Graph, clamp: Operator) -> bool:
    """Every int8 range holds zero, and that of the logits is chosen apart."""
    code = graph.code(clamp)
    if code not in _END_OF or not graph.data(clamp.inputs[1]) or graph.output in clamp.outputs:
        return False
    value = graph.floats(clamp.inputs[1])
    return value.size == 1 and (value.item() > 0 if code == Code.MINIMUM else value.item() < 0)
