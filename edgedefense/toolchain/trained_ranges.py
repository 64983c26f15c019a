"""Widening calibrated ranges to those that a classifier reached on its own training photos.

Other photos excite it less, and what is clipped or tied in int8 is an opening for an attacker.
"""

import numpy as np

from edgedefense.networks.tflite.graph import Graph, schema
from edgedefense.specs.weights_file import LayerRanges
from edgedefense.toolchain.weight_rounding import WEIGHTED

Ranges = dict[int, tuple[float, float]]  # by tensor


def widened(graph: Graph, calibrated: Ranges, trained: LayerRanges) -> Ranges:
    """A tensor that no layer with weights gives is widened as much as its inputs were."""
    if not trained:
        return calibrated
    weighted = [op.outputs[0] for op in graph.operators if graph.code(op) in WEIGHTED]
    # A defense in front may use a layer's name too, so the last counts.
    by_name = {graph.name(tensor).partition("/")[0]: tensor for tensor in weighted}
    by_name[[*trained][-1]] = weighted[-1]  # conversion renames the last
    wanted = {by_name[name]: ends for name, ends in trained.items() if name in by_name}
    ranges, factors = dict(calibrated), dict[int, np.ndarray]()
    for operator in graph.operators:
        inherited = np.max([factors.get(each, (1, 1)) for each in operator.inputs], axis=0)
        fused = getattr(operator.builtinOptions, "fusedActivationFunction", None)
        most = 6 if fused == schema.ActivationFunctionType.RELU6 else np.inf
        for tensor in filter(calibrated.__contains__, operator.outputs):
            ends, factors[tensor] = np.array(calibrated[tensor]), inherited
            if tensor in wanted:
                grown = np.minimum(wanted[tensor], most) / np.where(ends, ends, np.inf)
                factors[tensor] = np.maximum(grown, 1)
            low, high = ends * factors[tensor]
            ranges[tensor] = low, min(high, most)
    return ranges
