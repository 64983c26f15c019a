"""Setting int8 ranges from those that a classifier reached on its own training photos.

Other photos excite it more in some layers and less in others. An attacker gains from whatever is
clipped, and from the noise of levels that are coarser than they need be.
"""

import numpy as np

from edgedefense.networks.tflite.graph import Code, Graph
from edgedefense.specs.weights_file import LayerRanges, TrainingRecord
from edgedefense.toolchain.clamps import Ranges
from edgedefense.toolchain.weight_rounding import WEIGHTED

_COPIES = (Code.PAD, Code.RESHAPE)


def as_trained(
    graph: Graph, calibrated: Ranges, bounds: Ranges, record: TrainingRecord, *, may_narrow: bool
) -> Ranges:
    """A tensor that has no record is widened as much as its inputs were."""
    if not record.get("ranges"):
        return calibrated
    wanted = _by_tensor(graph, record["ranges"], record.get("input_ranges", {}))
    may_narrow &= "input_ranges" in record  # without them, the weights may have changed since
    ranges, factors = dict(calibrated), dict[int, np.ndarray]()
    for operator in graph.operators:
        inherited = np.max([factors.get(each, (1, 1)) for each in operator.inputs], axis=0)
        for tensor in filter(calibrated.__contains__, operator.outputs):
            ends, factor = np.array(calibrated[tensor]), inherited
            allowed = bounds.get(tensor, (-np.inf, np.inf))
            if tensor in wanted:
                factor = np.clip(wanted[tensor], *allowed) / np.where(ends, ends, np.inf)
                factor = np.maximum(factor, 0 if may_narrow else 1)
            (low, high), factors[tensor] = np.clip(ends * factor, *allowed), np.maximum(factor, 1)
            ranges[tensor] = low, high
    return ranges


def _by_tensor(graph: Graph, outputs: LayerRanges, inputs: LayerRanges) -> Ranges:
    weighted = [op for op in graph.operators if graph.code(op) in WEIGHTED]
    # A defense in front may use a layer's name too, so the last counts.
    layers = {graph.name(op.outputs[0]).partition("/")[0]: op for op in weighted}
    layers[[*outputs][-1]] = weighted[-1]  # conversion renames the last
    wanted = {layers[name].outputs[0]: outputs[name] for name in outputs if name in layers}
    for name in filter(layers.__contains__, inputs):
        wanted[tensor := layers[name].inputs[0]] = inputs[name]
        while (source := graph.producer(tensor)) and graph.code(source) in _COPIES:
            wanted[tensor := source.inputs[0]] = inputs[name]
    return wanted
