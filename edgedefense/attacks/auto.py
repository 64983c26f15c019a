"""AutoAttack's standard suite (Croce and Hein, arXiv 2003.01690)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from edgedefense.attacks.attack import Attacked, Batch, Probe, Prober
from edgedefense.attacks.fab import walk_boundary
from edgedefense.attacks.losses import Loss, targeted_dlr
from edgedefense.attacks.sign_ascent import SignAscent
from edgedefense.attacks.square import Square
from edgedefense.data.images import Pixels, to_pixels, to_unit_range
from edgedefense.specs.attack_settings import AttackSettings

if TYPE_CHECKING:
    from edgedefense.attacks.victim import Victim

Search = Callable[[Prober, Batch], object]

_APGD = SignAscent(random_start=True, tunes_step=True)
_SQUARE = Square(first_area=0.8, schedule_queries=10_000)


@dataclass(frozen=True)
class Auto:
    """Each attack gets only the survivors, and leaves an image once its answer is wrong."""

    steps: int = 100
    targets: int = 9
    queries: int = 5000
    needs_gradients = True
    effort = None

    def __call__(self, victim: "Victim", batch: Batch, settings: AttackSettings) -> Attacked:
        settings = replace(settings, steps=self.steps, queries=self.queries)
        clean, frames = victim.scores(batch.frames), batch.frames.copy()
        left = np.flatnonzero((clean.argmax(axis=1) == batch.labels) & (settings.eps_levels > 0))
        rivals = np.argsort(-clean, axis=1, kind="stable")[:, 1 : 1 + self.targets].T
        has_gradient = np.zeros(len(frames), bool)

        def attempt(search: Search, guide: "Victim", labels: np.ndarray) -> np.ndarray:
            survivors = replace(batch, labels=labels).only(left)
            watched = _UntilFooled(victim, guide, survivors, settings.eps_levels)
            with suppress(_NoneLeft):
                search(watched, survivors)
            frames[left] = watched.frames
            has_gradient[left] |= watched.has_gradient
            return left[~watched.is_fooled]

        aimed = [np.stack([batch.labels, rival], axis=1).astype(np.int32) for rival in rivals]
        targeted: list[Search] = [
            partial(replace(_APGD, loss=targeted_dlr), settings=settings),
            partial(walk_boundary, steps=self.steps),
        ]
        if left.size:  # with exact gradients, in case the rough ones mislead
            left = attempt(partial(_APGD, settings=settings), victim, batch.labels)
        for search, labels in product(targeted, aimed):
            left = attempt(search, victim.rough or victim, labels) if left.size else left
        if left.size:
            frames[left] = _SQUARE(victim.for_queries or victim, batch.only(left), settings).frames
        return Attacked(frames, np.isin(range(len(frames)), left) & ~has_gradient)


class _NoneLeft(Exception):
    pass


class _UntilFooled:
    """Stands in for a victim. It probes 8-bit frames, and keeps the first within eps that fools."""

    def __init__(self, victim: "Victim", guide: "Victim", batch: Batch, eps_levels: int) -> None:
        self._victim, self._guide, self.frames = victim, guide, batch.frames.copy()
        self._clean, self._eps_levels = batch.frames.astype(np.int16), eps_levels
        self._labels = batch.labels.reshape(len(batch.frames), -1)[:, 0]
        self.is_fooled, self.has_gradient = np.zeros((2, len(batch.frames)), bool)

    def probe(
        self,
        loss: Loss,
        images: np.ndarray,
        labels: np.ndarray,
        temperature: np.ndarray | None = None,
        places: np.ndarray | None = None,
    ) -> Probe:
        """The rows of images that are already fooled are zero."""
        left = np.flatnonzero(~self.is_fooled)
        exact = images[left]
        rounded = to_unit_range(frames := to_pixels(exact))
        found = self._guide.probe(
            loss, rounded, labels[left], None if temperature is None else temperature[left]
        )
        self._judge(left, frames, found)
        # To first order the loss is that of the image before rounding, so small steps count.
        found.loss[:] += np.einsum("nhwc,nhwc->n", found.gradient, exact - rounded)
        if len(left) == len(images):
            return found
        whole = Probe(*(np.zeros((len(images), *each.shape[1:]), each.dtype) for each in found))
        for field, rows in zip(whole, found, strict=True):
            field[left] = rows
        return whole

    def _judge(self, left: np.ndarray, frames: Pixels, found: Probe) -> None:
        if not self.has_gradient[left].all():
            self.has_gradient[left] |= np.abs(found.gradient).max(axis=(1, 2, 3)) > 0
        wins = np.abs(frames - self._clean[left]).max(axis=(1, 2, 3)) <= self._eps_levels
        if not self._victim.deployed:  # an int8 build often falls where its float twin does not
            wins &= found.is_fooled
        if wins.any():
            answers = self._victim.scores(frames[wins]).argmax(axis=1)
            wins[wins] = answers != self._labels[left[wins]]
        self.frames[left[wins]], self.is_fooled[left[wins]] = frames[wins], True
        if self.is_fooled.all():
            raise _NoneLeft
