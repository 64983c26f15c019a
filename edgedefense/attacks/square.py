"""The Square attack (Andriushchenko et al., arXiv 1912.00049): random search on scores alone."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from edgedefense.attack_settings import AttackSettings
from edgedefense.images import Pixels

_FIRST_AREA = 0.05
_AREA_HALVES_AFTER = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)  # of the budget


def square_attack(
    logits_of: Callable[[Pixels], np.ndarray],
    frame: Pixels,
    label: int,
    *,
    settings: AttackSettings,
    random: np.random.Generator,
) -> Pixels:
    """Calls `logits_of` at most `settings.queries` times, and stops at the first success."""
    lowest, highest = within_eps(frame, settings.eps_levels)
    height, width = frame.shape[:2]

    def query(candidate: Pixels) -> tuple[float, bool]:
        logits = logits_of(candidate).astype(np.float64)
        return np.logaddexp.reduce(logits) - logits[label], int(logits.argmax()) != label

    best = frame
    loss, fooled = query(frame)
    for used in range(1, settings.queries if settings.eps_levels else 1):
        if fooled:
            break
        candidate = best.copy()
        if used == 1:  # vertical stripes, to which convolutional networks are sensitive
            candidate = np.where(random.random((1, width, 3)) < 0.5, lowest, highest)
        else:
            area = _FIRST_AREA / 2 ** bisect_left(_AREA_HALVES_AFTER, used / settings.queries)
            side = min(max(round((area * height * width) ** 0.5), 1), height, width)
            top, left = random.integers([height - side + 1, width - side + 1])
            box, downwards = np.s_[top : top + side, left : left + side], random.random(3) < 0.5
            if np.array_equal(np.where(downwards, lowest[box], highest[box]), best[box]):
                downwards = ~downwards  # never spend a query on no change
            candidate[box] = np.where(downwards, lowest[box], highest[box])
        new_loss, fooled = query(candidate)
        if fooled or used == 1 or new_loss > loss:
            best, loss = candidate, new_loss
    return best


def within_eps(frame: Pixels, levels: int) -> tuple[Pixels, Pixels]:
    lowest, highest = (np.clip(frame + np.int16(step), 0, 255) for step in (-levels, levels))
    return lowest.astype(np.uint8), highest.astype(np.uint8)
