"""What a training step does to its images before it learns from them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from edgedefense.specs.masks import FILL, Masks
from edgedefense.support.sizes import Size
from edgedefense.training.backends import backend

# From images to a loss for each. They are the start of a batch, or versions of it in turn.
LossOf = Callable[[Any], Any]

_ONE_STEP_NOISE = 1.5  # times eps
_SHARE_UNDER_TWO_MASKS, _SHARE_UNDER_HARD_MASKS = 0.6, 0.8  # the second includes the first
_IMAGES_LOOKED_AT, _MOST_MASKS_CHECKED = 12, 16


class PixelAdversary:
    """One step is N-FGSM (de Jorge et al., arXiv 2202.01181), and more are PGD."""

    usual_steps, checking_steps, searches_from = 1, 7, 0.0

    def __init__(self, eps_levels: int) -> None:
        self._eps = eps_levels / 255
        self.strength, self.option = f"at eps {eps_levels}/255", "--eps"

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        return 2 * random.random(shape, np.float32) - 1

    def for_training(self, loss_of: LossOf, images: Any, drawn: Any, share: Any, steps: int) -> Any:
        """`share` is of its full strength."""
        eps = share * self._eps
        if steps > 1:
            return self.at_its_worst(loss_of, images, drawn, steps, share)
        # It is not clipped to eps, which is what keeps training from collapsing.
        images = ops.clip(images + drawn * (_ONE_STEP_NOISE * eps), 0, 1)
        return ops.clip(images + eps * ops.sign(backend.slope(loss_of, images)), 0, 1)

    def at_its_worst(
        self, loss_of: LossOf, images: Any, drawn: Any, steps: int, share: Any = 1
    ) -> Any:
        eps = share * self._eps
        lowest, highest = ops.maximum(images - eps, 0), ops.minimum(images + eps, 1)
        move, size = drawn * eps, eps * max(1.5 / steps, 0.25)
        for _ in range(steps):
            images = ops.minimum(ops.maximum(images + move, lowest), highest)
            move = size * ops.sign(backend.slope(loss_of, images))
        return ops.minimum(ops.maximum(images + move, lowest), highest)


class MaskAdversary:
    """It tries `steps` masks and lays the worst, and then does so again.

    They are drawn by how much the classifier looks there, which finds more of the hard pairs.
    """

    usual_steps = 4
    searches_from = 0.7  # of the run; until then it tries one, at a third of the cost

    def __init__(self, masks: Masks, size: Size) -> None:
        self._hidden = masks.hidden(size)
        self.checking_steps = min(len(self._hidden), _MOST_MASKS_CHECKED)
        self.strength, self.option = f"against a sticker of {masks.patch} pixels", "--patch"

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        """For each image, a lot for each mask in each round, and in two more to choose by."""
        return random.gumbel(size=(shape[0], 4, len(self._hidden))).astype(np.float32)

    def for_training(self, loss_of: LossOf, images: Any, drawn: Any, share: Any, steps: int) -> Any:
        """Some get just one mask, a hard one or any, since those decide a clean frame's answer."""
        any_mask = ops.argmax(drawn[:, 2], axis=1)
        lot = ops.exp(-ops.exp(-drawn[:, 3, 0]))[:, None, None, None]  # even, from 0 to 1
        once, twice = self._rounds(loss_of, images, drawn, steps)
        singly = ops.where(
            lot < share * _SHARE_UNDER_HARD_MASKS, once, self._under(images, any_mask)
        )
        return ops.where(lot < share * _SHARE_UNDER_TWO_MASKS, twice, singly)

    def at_its_worst(self, loss_of: LossOf, images: Any, drawn: Any, steps: int) -> Any:
        return self._rounds(loss_of, images, drawn, steps)[-1]

    def _rounds(self, loss_of: LossOf, images: Any, drawn: Any, steps: int) -> list[Any]:
        odds, masked = self._log_odds(loss_of, images[:_IMAGES_LOOKED_AT]), []
        for turn in range(2):
            _, likeliest = ops.top_k(drawn[:, turn] + odds, min(steps, len(self._hidden)))
            chosen = (tried := ops.transpose(likeliest))[0]
            if steps > 1:
                versions = ops.reshape(self._under(images, tried), (-1, *images.shape[1:]))
                worst = ops.argmax(ops.reshape(loss_of(versions), tried.shape), axis=0)
                chosen = ops.take_along_axis(tried, worst[None], axis=0)[0]
            masked.append(images := self._under(images, chosen))
        return masked

    def _log_odds(self, loss_of: LossOf, images: Any) -> Any:
        """A mask's odds are the square of its usual share of the gradient's energy."""
        slope = backend.slope(loss_of, images)
        slope /= ops.max(ops.abs(slope), axis=(1, 2, 3), keepdims=True) + 1e-30
        energy = ops.einsum("nhwc,mhwc->nm", ops.sum(slope**2, 3, True), self._hidden.astype("f"))
        shares = energy / (ops.sum(energy, axis=1, keepdims=True) + 1e-30)
        return 2 * ops.log(ops.mean(shares, axis=0) + 1e-6)

    def _under(self, images: Any, masks: Any) -> Any:
        return ops.where(ops.take(self._hidden, masks, axis=0), FILL / 255, images)


Adversary = PixelAdversary | MaskAdversary
