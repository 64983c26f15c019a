"""One step of adversarial training."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from edgedefense.attacks.losses import margin
from edgedefense.training.adversaries import Adversary
from edgedefense.training.backends import backend
from edgedefense.training.muon import Adam, Muon
from edgedefense.training.normalised import NormalisedModel

# Frames, labels, what the adversary drew, and the teacher's soft labels if there is one.
Part = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]

_MOMENTS_DECAY = 0.8
# Adam's rates, as shares of Muon's.
_NORMALISATION_SHARE, _DEPTHWISE_SHARE, _SHARE_OF_OWN_SIZE = 0.1, 0.15, 0.5


class AdversarialStep:
    """A batch comes in parts, which are attacked and differentiated side by side on the cores."""

    def __init__(
        self,
        model: NormalisedModel,
        adversary: Adversary,
        black_and_white: np.ndarray,
        cores: int,
    ) -> None:
        self.adversary = adversary
        self._model, (self._black, self._white) = model, black_and_white.astype(np.float32)
        self._rules = _rules_for(model)
        self._moments = [part for each in model.convolutions for part in (each.mean, each.variance)]
        self.weights = [*(rule.weight for rule in self._rules), *self._moments]
        self.optimizer_state = [each for rule in self._rules for each in rule.variables]
        self._differentiate = backend.compiled(self._gradients, self.weights)
        self.is_right = backend.compiled(self._is_right, self.weights)
        by_size = np.argsort([np.prod(rule.weight.shape) for rule in self._rules]).tolist()
        self._shares = [by_size[core::cores] for core in range(min(cores, len(by_size)))]
        state = [*self.weights, *self.optimizer_state]
        self._descents = [
            backend.compiled(partial(self._descend, share), state) for share in self._shares
        ]
        self._follow = backend.compiled(self._follow_moments, self._moments)

    def logits(self, images: Any, *, training: bool = False) -> Any:
        """Of images from 0 to 1."""
        return self._model(self._black + images * (self._white - self._black), training=training)

    def __call__(
        self,
        pool: Executor,
        parts: Sequence[Callable[[], Part]],
        strength: float,
        attack_steps: int,
        rate: float,
        count: int,
    ) -> float:
        """Returns the loss. `count` is 1 in the first step."""

        def differentiate(draw: Callable[[], Part]) -> tuple[Any, ...]:
            return self._differentiate(*draw(), np.array(strength, np.float32), attack_steps)

        def descend(number: int) -> None:
            mine = [[part[n] for part in gradients] for n in self._shares[number]]
            self._descents[number](mine, *np.array([[rate], [count]], np.float32))

        losses, moments, gradients = zip(*pool.map(differentiate, parts), strict=True)
        list(pool.map(descend, range(len(self._shares))))
        self._follow(moments)
        return float(np.mean(losses))

    def _is_right(self, frames: Any, labels: Any, drawn: Any) -> Any:
        """Clean, and attacked on the margin, which flatters less than cross-entropy does."""

        def loss_of(images: Any) -> Any:
            return margin(ops, self.logits(images), _for_each(images, labels))

        clean, adversary = ops.cast(frames, "float32") * (1 / 255), self.adversary
        attacked = adversary.at_its_worst(loss_of, clean, drawn, adversary.checking_steps)
        return ops.stack([loss_of(clean) < 0, loss_of(attacked) < 0])

    def _gradients(
        self, frames: Any, labels: Any, drawn: Any, taught: Any, strength: Any, steps: int
    ) -> tuple[Any, ...]:
        """The attack aims at the true label, whatever a teacher says."""

        def loss_of(images: Any, training: bool = False) -> Any:
            logits = self.logits(images, training=training)
            if training and taught is not None:
                return ops.categorical_crossentropy(taught, logits, from_logits=True)
            return ops.sparse_categorical_crossentropy(
                _for_each(logits, labels), logits, from_logits=True
            )

        def loss_and_moments() -> tuple[Any, list[Any]]:
            loss = ops.mean(loss_of(attacked, training=True))
            return loss, [each.batch_moments for each in self._model.convolutions]

        clean = ops.cast(frames, "float32") * (1 / 255)
        attacked = self.adversary.for_training(loss_of, clean, drawn, strength, steps)
        return backend.gradients(loss_and_moments, [rule.weight for rule in self._rules])

    def _descend(self, share: list[int], gradients: list[list[Any]], rate: Any, count: Any) -> None:
        for number, (first, *others) in zip(share, gradients, strict=True):
            self._rules[number].apply(sum(others, first), rate[0], count[0])

    def _follow_moments(self, parts: Sequence[list[Any]]) -> None:
        for layer, *found in zip(self._model.convolutions, *parts, strict=True):
            latest = ops.unstack(sum(found) / len(found))
            for kept, new in zip((layer.mean, layer.variance), latest, strict=True):
                kept.assign(_MOMENTS_DECAY * kept.value + (1 - _MOMENTS_DECAY) * new)


def _for_each(rows: Any, labels: Any) -> Any:
    return ops.tile(labels, [rows.shape[0] // labels.shape[0]])


def _rules_for(model: NormalisedModel) -> list[Muon | Adam]:
    rules: list[Muon | Adam] = []
    for each in model.convolutions:
        rules += [
            Adam(each.filters, _DEPTHWISE_SHARE) if each.is_depthwise else Muon(each.filters),
            Adam(each.gain, _NORMALISATION_SHARE),
            Adam(each.offset, _NORMALISATION_SHARE),
        ]
    for layer in model.other_layers:
        size = float(np.std(layer.kernel.numpy()))
        rules += [
            Adam(layer.kernel, _SHARE_OF_OWN_SIZE * size),
            Adam(layer.bias, _NORMALISATION_SHARE),
        ]
    return rules
