"""Choosing how to cut a graph so that it fits the SRAM and runs quickest.

Vela streams chains of convolutions through small buffers by itself, but it holds both inputs of
an addition whole. Strips bound those. They reach past the defense's network into the classifier,
up to a point where the image has become small, so the enlarged image never exists whole.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from edgedefense.target import Target
from edgedefense.toolchain.strips import can_be_cut, cut_into_strips
from edgedefense.toolchain.tflite_graph import Graph
from edgedefense.toolchain.vela import Compiled, compile_for_npu

_STRIP_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24)
_BRICK = 16  # the NPU stores channels in groups of this many


@dataclass(frozen=True)
class Plan:
    int8_tflite: bytes
    compiled: Compiled
    strips: int = 1
    last_striped_layer: str | None = None


def plan_memory(int8_tflite: bytes, target: Target) -> Plan:
    """The quickest plan that fits or, if none does, the smallest."""
    limit = target.memory["sram"].size
    whole = Plan(int8_tflite, compile_for_npu(int8_tflite, target))
    if whole.compiled.sram_bytes <= limit or whole.compiled.cpu_operators:
        return whole
    with ThreadPoolExecutor() as pool:
        tried = pool.map(partial(_try_counts, whole, target), _joins(Graph(int8_tflite), limit))
        plans = [whole, *(plan for plans in tried for plan in plans)]
    return min(plans, key=lambda plan: (max(plan.compiled.sram_bytes, limit), plan.compiled.cycles))


def _try_counts(whole: Plan, target: Target, layer: str) -> list[Plan]:
    """More strips need less memory but repeat more rows, so stop once more of them cannot help."""
    limit = target.memory["sram"].size
    plans: list[Plan] = []
    for count in _STRIP_COUNTS:
        if count * limit < whole.compiled.sram_bytes * 2:
            continue  # the frame and the joined strips take about half of the memory
        striped = cut_into_strips(whole.int8_tflite, layer, count)
        plans.append(Plan(striped, compile_for_npu(striped, target), count, layer))
        fitting = [plan.compiled.cycles for plan in plans if plan.compiled.sram_bytes <= limit]
        if len(fitting) > 1 and fitting[-1] > fitting[-2]:
            break
    return plans


def _joins(graph: Graph, limit: int) -> list[str]:
    """Layers whose output is all that later ones read, each far smaller than the last."""
    last_read = {t: index for index, op in enumerate(graph.operators) for t in op.inputs}
    layers, needed_until, small_enough = [], last_read[graph.input], limit // 2
    for index, operator in enumerate(graph.operators[:-1]):
        if not can_be_cut(graph, operator) or small_enough < limit // 16:
            break
        result = operator.outputs[0]
        _, rows, columns, channels = graph.shape(result)
        size = rows * columns * -(-channels // _BRICK) * _BRICK
        if needed_until <= index and size <= small_enough and rows >= _STRIP_COUNTS[-1]:
            layers.append(graph.name(result))
            small_enough = size // 2
        needed_until = max(needed_until, last_read[result])
    return layers
