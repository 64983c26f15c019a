"""The gradient attacks. All are one loop: probe, step along the gradient's sign, project."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from edgedefense.attack_settings import AttackSettings
from edgedefense.attacks.gradients import Probe, Shrink, Victim

Project = Callable[[np.ndarray], np.ndarray]

_SHRINK_CHANCE, _SMALLEST_SCALE = 0.5, 0.9
_BLUR_TAPS = (15, 15)


@dataclass(frozen=True)
class Variation:
    one_step: bool = False
    random_start: bool = False
    shrinks_input: bool = False
    blur_sigma: float | None = None
    momentum: float = 0
    tunes_step: bool = False


VARIATIONS = {
    "fgsm": Variation(one_step=True),
    "pgd": Variation(random_start=True),
    "apgd": Variation(random_start=True, tunes_step=True),
    "di2fgsm": Variation(shrinks_input=True),
    "tifgsm": Variation(shrinks_input=True, blur_sigma=7 / 3),
}


def ascend(
    victim: Victim,
    image: np.ndarray,
    label: int,
    *,
    variation: Variation,
    settings: AttackSettings,
    random: np.random.Generator,
) -> np.ndarray:
    """From float32 in [0, 1] to the same, within eps of it."""
    eps, steps = settings.eps, 1 if variation.one_step else settings.steps
    lowest, highest = np.maximum(image - eps, 0), np.minimum(image + eps, 1)

    def project(candidate: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(candidate, lowest), highest)

    if variation.random_start:
        image = project(image + eps * (2 * random.random(image.shape, np.float32) - 1))
    tuner = _StepTuner(2 * eps, steps, project) if variation.tunes_step else None
    size = eps * max(1 / 4, 2.5 / steps)  # 2/255 at eps 8/255, and enough to cross the bound
    heading = np.zeros((), np.float32)
    for _ in range(steps):
        shrink = _random_shrink(image, random) if variation.shrinks_input else None
        probe = victim.probe(image, label, shrink)
        heading = _heading(probe.gradient, heading, variation)
        image = tuner.step(image, probe) if tuner else project(image + size * np.sign(heading))
    return tuner.choose(image, victim.probe(image, label)) if tuner else image


def _random_shrink(image: np.ndarray, random: np.random.Generator) -> Shrink | None:
    if random.random() >= _SHRINK_CHANCE:
        return None
    scale = random.uniform(_SMALLEST_SCALE, 1)
    height, width = (int(side * scale) for side in image.shape[:2])
    top, left = random.integers([image.shape[0] - height, image.shape[1] - width])
    return Shrink(top, left, height, width)


def _heading(gradient: np.ndarray, earlier: np.ndarray, variation: Variation) -> np.ndarray:
    if sigma := variation.blur_sigma:
        gradient = cv2.GaussianBlur(gradient, _BLUR_TAPS, sigma, borderType=cv2.BORDER_CONSTANT)
    if variation.momentum:
        return gradient / max(np.abs(gradient).mean(), 1e-30) + variation.momentum * earlier
    return gradient


class _StepTuner:
    """Auto-PGD (Croce and Hein, arXiv 2003.01690).

    Steps carry momentum. At checkpoints that come ever sooner, if the loss has stalled, the step
    is halved and the search goes back to the best image so far.
    """

    def __init__(self, size: float, steps: int, project: Project) -> None:
        self._size, self._project = size, project
        self._period, self._least_period, self._shortening = (
            max(int(share * steps), 1) for share in (0.22, 0.06, 0.03)
        )
        self._losses: list[float] = []
        self._best: tuple[np.ndarray, Probe]
        self._best_at_checkpoint: float | None = None  # None if that checkpoint halved the step
        self._previous: np.ndarray | None = None
        self._fooling: np.ndarray | None = None

    def step(self, image: np.ndarray, probe: Probe) -> np.ndarray:
        self._record(image, probe)
        if len(self._losses) > self._period and self._has_stalled():
            self._size /= 2
            image, probe = self._best
        target = self._project(image + self._size * np.sign(probe.gradient))
        if self._previous is not None:
            target = self._project(
                image + 0.75 * (target - image) + 0.25 * (image - self._previous)
            )
        self._previous = image
        return target

    def choose(self, image: np.ndarray, probe: Probe) -> np.ndarray:
        """The latest image that fooled the victim or, if none did, the one with the most loss."""
        self._record(image, probe)
        return self._best[0] if self._fooling is None else self._fooling

    def _record(self, image: np.ndarray, probe: Probe) -> None:
        if not self._losses or probe.loss > self._best[1].loss:
            self._best = image, probe
        if probe.fooled:
            self._fooling = image
        self._losses.append(probe.loss)

    def _has_stalled(self) -> bool:
        rises, best = np.sum(np.diff(self._losses) > 0), self._best[1].loss
        stalled = bool(rises <= 0.75 * self._period or best == self._best_at_checkpoint)
        self._best_at_checkpoint = None if stalled else best
        self._period = max(self._period - self._shortening, self._least_period)
        del self._losses[:-1]
        return stalled
