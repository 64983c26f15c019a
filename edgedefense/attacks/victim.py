"""Whatever the threat lets an attacker see, and the gradient of a loss through it."""

import copy
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import tensorflow as tf

from edgedefense.attacks.attack import Probe, images_at_once
from edgedefense.attacks.losses import Loss
from edgedefense.data.images import Pixels, to_unit_range
from edgedefense.networks.concurrent_graph import ConcurrentGraph
from edgedefense.support.parallel import stop_if_unwanted
from edgedefense.support.sizes import Size

_USUAL_SPREAD = 16.0  # from the lowest logit to the highest, in a classifier that trained normally


@runtime_checkable
class Masking(Protocol):
    """What an attacker knows of the masks in front of what is deployed."""

    hidden: np.ndarray

    def open_places(self, frame: Pixels, label: int, patch: int) -> np.ndarray: ...


class Victim:
    """`logits` takes a batch in [0, 1]. For gradients, it must be made of TensorFlow's operations.

    Logits are divided by a temperature that follows their spread, so that their scale changes no
    attack. `as_published` leaves them as they are, for figures that compare with the literature's.
    """

    def __init__(
        self, logits: Callable[[Any], Any], *, as_published: bool = False, at_once: int = 0
    ) -> None:
        self.logits, self._as_published, self._at_once = logits, as_published, at_once
        self._probe, self._forward = (
            ConcurrentGraph(self._trace),
            ConcurrentGraph(lambda x: [logits(x)]),
        )
        self.resized: dict[Hashable, Victim] = {}
        self.deployed: Callable[[Pixels], np.ndarray] | None = None
        self.rough: Victim | None = None
        self.for_queries: Victim | None = None
        self.masked: Masking | None = None

    def searched_through(self, rough: "Victim", *, scores_alike: bool = False) -> "Victim":
        """With a quicker likeness, whose gradients an attack may use if it checks its finds.

        `scores_alike` says that its scores are as precise, so a search may go by those too.
        """
        victim = copy.copy(self)
        victim.rough, victim.for_queries = rough, rough if scores_alike else None
        return victim

    def answering_by(self, deployed: Callable[[Pixels], np.ndarray]) -> "Victim":
        """The same gradients, but the scores of what is deployed, such as an int8 build."""
        victim = copy.copy(self)
        victim.deployed, victim.for_queries = deployed, None
        victim.masked = deployed if isinstance(deployed, Masking) else None
        return victim

    def scores(self, frames: Pixels) -> np.ndarray:
        stop_if_unwanted()
        if self.deployed:
            return self.deployed(frames)
        return self._in_equal_calls(self._forward, to_unit_range(frames))[0]

    def at_size(self, size: Size | None) -> "Victim":
        """The same model behind a bilinear resize."""
        if size is None:
            return self
        return self.behind(size, lambda image: tf.image.resize(image, size))

    def behind(self, name: Hashable, step: Callable[[Any], Any]) -> "Victim":
        """It is kept by that name, since tracing takes seconds."""
        made = Victim(lambda image: self.logits(step(image)), as_published=self._as_published)
        return self.resized.setdefault(name, made)

    def probe(
        self,
        loss: Loss,
        images: np.ndarray,
        labels: np.ndarray,
        temperature: np.ndarray | None = None,
        places: np.ndarray | None = None,
    ) -> Probe:
        """Losses compare only at one temperature, so pass back that of the first probe.

        With `places`, rows of top, left, height and width, each image is shrunk and set on black.
        """
        stop_if_unwanted()
        if temperature is None:
            temperature = np.full(len(images), self._as_published, np.float32)
        return Probe(
            *self._in_equal_calls(partial(self._probe, loss), images, labels, temperature, places)
        )

    def _in_equal_calls(self, graph: Callable[..., Any], *columns: Any) -> list[np.ndarray]:
        """Kernels round by the size of the batch. With one size, no image affects another."""
        count, size = len(columns[0]), self._at_once or images_at_once(columns[0].shape[1:3])
        results = []
        for start in range(0, count, size):
            rows = np.minimum(np.arange(start, start + size), count - 1)
            found = graph(*(None if column is None else column[rows] for column in columns))
            results.append([np.asarray(each) for each in found])
        return [np.concatenate(parts)[:count] for parts in zip(*results, strict=True)]

    def _trace(
        self, loss: Loss, images: Any, labels: Any, temperature: Any, places: Any
    ) -> tuple[tf.Tensor, ...]:
        seen = images
        if places is not None:
            seen = tf.stack(list(map(_shrunk, tf.unstack(images), tf.unstack(places))))
        logits = self.logits(seen)
        spread = tf.stop_gradient(tf.reduce_max(logits, axis=1) - tf.reduce_min(logits, axis=1))
        temperature = tf.where(temperature > 0, temperature, spread / _USUAL_SPREAD + 1e-30)
        losses = loss(tf.experimental.numpy, logits / temperature[:, None], labels)
        (gradient,) = tf.gradients(losses, images, unconnected_gradients="zero")
        true = labels if labels.shape.rank == 1 else labels[:, 0]
        return losses, gradient, tf.argmax(logits, 1, tf.int32) != true, temperature


def _shrunk(image: tf.Tensor, place: tf.Tensor) -> tf.Tensor:
    corner, size = place[:2], place[2:]
    margins = tf.stack([corner, tf.shape(image)[:2] - corner - size], axis=1)
    padded = tf.pad(tf.image.resize(image, size), tf.pad(margins, [[0, 1], [0, 0]]))
    return tf.ensure_shape(padded, image.shape)
