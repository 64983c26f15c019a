"""Watching multi-step accuracy on the held-aside images, and keeping the best weights."""

import keras
import numpy as np
from keras import ops

from edgedefense.errors import JobError
from edgedefense.specs.weights_file import Check
from edgedefense.support.parallel import in_parallel
from edgedefense.training.adversarial_step import AdversarialStep
from edgedefense.training.labelled_frames import LabelledFrames

CHECKS = 10
_LEAST_KEPT = 0.1  # of the clean accuracy; under it, nothing resists the attack


class Watch:
    def __init__(self, step: AdversarialStep, frames: LabelledFrames, at_once: int) -> None:
        self._weights, self._frames = step.weights, frames
        self._step, held = step, frames.held_aside
        # The last is filled up with the first images, since each size is traced anew.
        groups = -(-len(held) // at_once)
        self._groups = list(np.resize(held, (groups, -(-len(held) // groups))))
        self._best = [keras.Variable(weight.numpy()) for weight in step.weights]
        self._table = keras.Variable(ops.zeros((CHECKS, 3)))  # a row for each Check
        self.state = [*self._best, self._table]

    @property
    def checks(self) -> list[Check]:
        rows = (row for row in self._table.numpy().astype(float).round(2).tolist() if row[0])
        return [Check(step=int(step), clean=clean, attacked=left) for step, clean, left in rows]

    @property
    def best(self) -> Check:
        return max(reversed(self.checks), key=_merit)

    @property
    def has_collapsed(self) -> bool:
        """Training on one step can end in a model that resists one step and no more."""
        latest, best = self.checks[-1], self.best
        noise = 200 / len(self._frames.held_aside) ** 0.5
        if best["attacked"] == best["clean"]:  # as when it still gives one answer to everything
            return False
        return latest["attacked"] < min(best["attacked"] / 3, best["attacked"] - noise)

    def check(self, step: int) -> None:
        right = np.concatenate(list(in_parallel(self._right, self._groups)), axis=1)
        table = np.array(self._table.numpy())
        table[len(self.checks)] = [
            step,
            *100 * right[:, : len(self._frames.held_aside)].mean(axis=1),
        ]
        self._table.assign(table)
        if self.best["step"] == step:
            for kept, weight in zip(self._best, self._weights, strict=True):
                kept.assign(weight.value)

    def restore_best(self) -> None:
        for kept, weight in zip(self._best, self._weights, strict=True):
            weight.assign(kept.value)

    def require_learned(self) -> None:
        labels, best = self._frames.labels[self._frames.held_aside], self.best
        adversary = self._step.adversary
        guess = np.bincount(labels).max() / len(labels)
        luck = (guess * (1 - guess) / len(labels)) ** 0.5
        if best["clean"] <= 100 * (guess + luck) or best["attacked"] < _LEAST_KEPT * best["clean"]:
            raise JobError(
                f"nothing robust was learned {adversary.strength}, so nothing "
                f"was written: of {len(labels)} held-aside images {best['clean']:.0f}% are right "
                f"when clean and {best['attacked']:.0f}% under attack, and always giving one "
                f"answer gets {guess:.0%}. Try a smaller {adversary.option}, a longer run or "
                "more photos"
            )

    def _right(self, numbers: np.ndarray) -> np.ndarray:
        frames, labels = self._frames.stacked(numbers), self._frames.labels[numbers]
        drawn = self._step.adversary.draw(frames.shape, np.random.default_rng(numbers))
        return np.logical_and.accumulate(np.asarray(self._step.is_right(frames, labels, drawn)))


def _merit(check: Check) -> float:
    """Giving one answer to everything is robust too, so clean accuracy counts as well."""
    return check["clean"] * check["attacked"]
