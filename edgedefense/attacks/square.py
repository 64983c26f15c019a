"""The Square attack (Andriushchenko et al., arXiv 1912.00049): random search on scores alone."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgedefense.attacks.attack import Attacked, Batch
from edgedefense.attacks.losses import Loss, margin
from edgedefense.data.images import Pixels
from edgedefense.specs.attack_settings import AttackSettings

if TYPE_CHECKING:
    from edgedefense.attacks.victim import Victim

_AREA_HALVES_AFTER = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)  # of the budget
_DRAWN_AT_ONCE = 100  # squares, since a draw for each costs as much as a small network does


@dataclass(frozen=True)
class Square:
    """It sends 8-bit frames, at most `queries` for each image, and stops at the first success."""

    loss: Loss = margin
    first_area: float = 0.05
    schedule_queries: int | None = None  # over which the squares shrink, if not the budget
    needs_gradients = False
    effort = "queries"

    def __call__(self, victim: "Victim", batch: Batch, settings: AttackSettings) -> Attacked:
        steps = np.int16(settings.eps_levels) * np.array([-1, 1], np.int16)
        bounds = np.clip(np.add.outer(steps, batch.frames), 0, 255).astype(np.uint8)
        best, highest = batch.frames.copy(), np.full(len(batch.frames), -np.inf)
        left = np.arange(len(best))
        for used in range(settings.queries if settings.eps_levels else 1):
            tried, turn = best[left], used % _DRAWN_AT_ONCE
            if not turn:
                shape = _DRAWN_AT_ONCE, 2 + tried.shape[3]
                lots = np.stack([each.random(shape) for each in batch.randoms], axis=1)
            if used == 1:  # vertical stripes come first: convolutions are sensitive to them
                downwards = np.stack([each.random(best.shape[2:]) < 0.5 for each in batch.randoms])
                tried = np.where(downwards[left, None], *bounds[:, left])
            elif used:
                _paint(tried, bounds, left, self._side(tried, used, settings), lots[turn, left])
            logits = victim.scores(tried)
            losses = self.loss(np, logits, batch.labels[left])
            is_fooled = logits.argmax(axis=1) != batch.labels[left]
            kept = is_fooled | (used == 1) | (losses > highest[left])
            best[left[kept]], highest[left[kept]] = tried[kept], losses[kept]
            if is_fooled.all():
                break
            left = left[~is_fooled]
        return Attacked(best, np.zeros(len(best), bool))

    def _side(self, frames: Pixels, used: int, settings: AttackSettings) -> int:
        (height, width), share_used = (
            frames.shape[1:3],
            used / (self.schedule_queries or settings.queries),
        )
        area = self.first_area / 2 ** bisect_left(_AREA_HALVES_AFTER, share_used)
        return int(min(max(round((area * height * width) ** 0.5), 1), height, width))


def _paint(frames: Pixels, bounds: Pixels, rows: np.ndarray, side: int, lots: np.ndarray) -> None:
    """A square on each frame, with each channel at a bound. `rows` are the frames' in `bounds`."""
    tops, lefts = (lots[:, :2] * np.subtract(frames.shape[1:3], side - 1)).astype(int).T
    downwards = lots[:, 2:, None, None] < 0.5
    places = sliding_window_view(frames, (side, side), (1, 2), writeable=True)
    lowest, highest = sliding_window_view(bounds, (side, side), (2, 3))[:, rows, tops, lefts]
    boxes = np.arange(len(frames)), tops, lefts
    is_same = (np.where(downwards, lowest, highest) == places[boxes]).all((1, 2, 3), keepdims=True)
    places[boxes] = np.where(downwards ^ is_same, lowest, highest)  # no query is spent on no change
