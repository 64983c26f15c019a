"""Behind `masks`: the answer as firmware/src/masks.c reaches it, and the proof that it holds."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from edgedefense.attacks.losses import margin
from edgedefense.data.images import Pixels
from edgedefense.specs.masks import FILL, Masks
from edgedefense.support.sizes import Size


class Masked:
    """`scores` takes a stack of frames through all that follows the masks."""

    def __init__(self, masks: Masks, size: Size, scores: Callable[[Pixels], np.ndarray]) -> None:
        self.hidden, self._scores = masks.hidden(size), scores
        self._boxes, self._size = masks.boxes(size), size
        self._singles = [(mask, mask) for mask in range(len(self.hidden))]

    def __call__(self, frames: Pixels) -> np.ndarray:
        """The logits of a masked frame whose best class is the answer."""
        return np.stack([self.decide(frame)[1] for frame in frames])

    def is_certified(self, frame: Pixels, label: int) -> bool:
        """Whether every pair of masks gives the label. Then no sticker can change the answer."""
        logits, step = self._under(frame, self._singles), len(self.hidden)
        if (logits.argmax(axis=1) != label).any():
            return False
        doubt = margin(np, logits, np.full(step, label))  # so that a failure comes early
        pairs = sorted(combinations(range(step), 2), key=lambda two: -doubt[two[0]] - doubt[two[1]])
        groups = (pairs[start : start + step] for start in range(0, len(pairs), step))
        return all((self._under(frame, each).argmax(axis=1) == label).all() for each in groups)

    def open_places(self, frame: Pixels, label: int, patch: int) -> np.ndarray:
        """For each corner of a sticker, whether no mask that would save the answer hides it."""
        is_open = np.ones([side - patch + 1 for side in self._size], bool)
        for mask, (top, left, height, width) in enumerate(self._boxes):
            if self._holds(frame, mask, label):
                is_open[
                    top : max(top + height - patch + 1, 0), left : max(left + width - patch + 1, 0)
                ] = False
        return is_open

    def decide(self, frame: Pixels) -> tuple[int, np.ndarray]:
        """The mask that gives the answer, and the logits that the firmware reports."""
        answers = (logits := self._under(frame, self._singles)).argmax(axis=1).tolist()
        ((majority, _),) = Counter(answers).most_common(1)  # of equals, the first mask's
        others = (n for n, answer in enumerate(answers) if answer != majority)
        mask = next(
            (n for n in others if self._holds(frame, n, answers[n])), answers.index(majority)
        )
        return mask, logits[0 if answers[mask] == answers[0] else mask]

    def _holds(self, frame: Pixels, mask: int, answer: int) -> bool:
        pairs = [(mask, other) for other in range(len(self.hidden))]
        return all(
            (self._under(frame, pairs[n::4]).argmax(axis=1) == answer).all() for n in range(4)
        )

    def _under(self, frame: Pixels, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
        return self._scores(
            np.where(self.hidden[np.array(pairs)].any(axis=1), np.uint8(FILL), frame)
        )
