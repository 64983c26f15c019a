"""What a training step does to its images before it learns from them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from edgedefense.specs.masks import FILL, Masks
from edgedefense.support.sizes import Size
from edgedefense.training.backends import backend

# From images to a loss for each. They may be several versions of a batch, one after another.
LossOf = Callable[[Any], Any]

_ONE_STEP_NOISE = 1.5  # times eps
_SHARE_UNDER_TWO_MASKS = 0.75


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
        size = eps * max(1.5 / steps, 0.25)

        def within_eps(moved: Any) -> Any:
            return ops.minimum(ops.maximum(moved, lowest), highest)

        def step(_: Any, found: Any) -> Any:
            return within_eps(found + size * ops.sign(backend.slope(loss_of, found)))

        # As a loop in the graph, the network is traced once and not for each step.
        return ops.fori_loop(0, steps, step, within_eps(images + drawn * eps))


class MaskAdversary:
    """It tries `steps` masks and lays the worst, and then does so again."""

    usual_steps = 4
    searches_from = 0.7  # of the run; until then masks are random, at a quarter of the cost

    def __init__(self, masks: Masks, size: Size) -> None:
        self._hidden = masks.hidden(size)
        self.checking_steps = len(self._hidden)
        self.strength, self.option = f"against a sticker of {masks.patch} pixels", "--patch"

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        """For each image, the masks in an order for each round, and in one more to choose by."""
        return random.random((shape[0], 3, len(self._hidden))).argsort().astype(np.int32)

    def for_training(self, loss_of: LossOf, images: Any, drawn: Any, share: Any, steps: int) -> Any:
        """Some get just one mask, at random, since that is what decides a clean frame's answer."""
        lot = ops.cast(drawn[:, 2, 0], "float32")[:, None, None, None] / len(self._hidden)
        worst = self.at_its_worst(loss_of, images, drawn, steps)
        is_hard = lot < share * _SHARE_UNDER_TWO_MASKS
        return ops.where(is_hard, worst, self._under(images, drawn[:, 2, 1]))

    def at_its_worst(self, loss_of: LossOf, images: Any, drawn: Any, steps: int) -> Any:
        for turn in range(2):
            tried = ops.transpose(drawn[:, turn, :steps])
            chosen = tried[0]
            if steps > 1:
                versions = ops.reshape(self._under(images, tried), (-1, *images.shape[1:]))
                worst = ops.argmax(ops.reshape(loss_of(versions), tried.shape), axis=0)
                chosen = ops.take_along_axis(tried, worst[None], axis=0)[0]
            images = self._under(images, chosen)
        return images

    def _under(self, images: Any, masks: Any) -> Any:
        return ops.where(ops.take(self._hidden, masks, axis=0), FILL / 255, images)


Adversary = PixelAdversary | MaskAdversary
