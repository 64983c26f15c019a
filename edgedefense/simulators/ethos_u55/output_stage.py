"""What follows every computation: rescaling, the zero point, the clamp and the table."""

import numpy as np

from edgedefense.simulators.ethos_u55.commands import Operation
from edgedefense.simulators.ethos_u55.memory import INTERNAL_RAM, FeatureMap, Regions, Span

DOUBLE, TRUNCATE, NATURAL = range(3)
_FIRST_TABLE = 16
_FORCED_INT8 = 3
Factor = np.ndarray | int


def rescale(values: np.ndarray, multiplier: Factor, shift: Factor, rounding: int) -> np.ndarray:
    """In place, on int64."""
    values *= multiplier
    half = (np.int64(1) << shift) >> 1
    if rounding == DOUBLE and np.any(shift > 31):
        # The same as rounding at bit 31 and again at the shift, as TFLite does.
        nudge = np.where(shift > 31, 1 << 30, 0)
        values += (values >> 63) & (-2 * nudge)
        half = half + nudge
    values += half
    values >>= shift
    return values


def rounding_of(operation: Operation, precision: str) -> int:
    rounding = operation.bits(precision, 14, 2)
    if rounding not in (DOUBLE, NATURAL):
        operation.refuse(f"rounding mode {rounding}")
    return rounding


class OutputStage:
    def __init__(self, operation: Operation) -> None:
        height, width, depth = (operation[f"OFM_{n}_M1"] + 1 for n in ("HEIGHT", "WIDTH", "DEPTH"))
        self.map = FeatureMap(operation, "OFM", (height, width, depth))
        self.rounding = rounding_of(operation, "OFM_PRECISION")
        self.has_global_scale = bool(operation.bits("OFM_PRECISION", 8))
        function, forced = operation.bits("ACTIVATION", 0, 12), operation.bits("ACTIVATION", 12, 4)
        self._table = function - _FIRST_TABLE if function else None
        is_int8_table = self._table in range(8) and self.map.dtype == np.int8
        if (function and not is_int8_table) or forced not in (0, _FORCED_INT8 if function else 0):
            operation.refuse(f"ACTIVATION = {operation['ACTIVATION']:#x}")
        limits = np.iinfo(self.map.dtype)
        self._low, self._high = limits.min, limits.max
        if limits.bits < 32:
            self._low = max(self._low, operation.signed("ACTIVATION_MIN"))
            self._high = min(self._high, operation.signed("ACTIVATION_MAX"))

    def write(self, regions: Regions, scaled: np.ndarray) -> None:
        scaled += self.map.zero_point
        np.clip(scaled, self._low, self._high, out=scaled)
        if self._table is not None:
            start = len(regions[INTERNAL_RAM]) - 2048 + 256 * self._table
            table = Span(INTERNAL_RAM, start, start + 256).within(regions).view(np.int8)
            scaled = table[scaled + 128]
        self.map.write(regions, scaled)
