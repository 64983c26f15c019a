"""What each attacker works against, and the attacked frames that come of it."""

import threading

import numpy as np
import tensorflow as tf

from edgedefense.attack_settings import AttackSettings
from edgedefense.attacks.gradients import Differentiable, Victim
from edgedefense.attacks.sign_ascent import VARIATIONS, ascend
from edgedefense.attacks.square import square_attack
from edgedefense.defense import FRAME_SIZE
from edgedefense.evaluation.cache import Cache
from edgedefense.evaluation.pipelines import Pipeline
from edgedefense.images import Pixels, pixels_sha256, to_pixels, to_unit_range


class Attacker:
    """Safe to call from several threads."""

    def __init__(self, settings: AttackSettings, cache: Cache) -> None:
        self._settings, self._cache = settings, cache
        self._victims: dict[str, Victim] = {}
        self._lock = threading.Lock()

    def attack(
        self, pipeline: Pipeline, threat: str, name: str, frame: Pixels, label: int
    ) -> Pixels:
        settings, image_id = self._settings, pixels_sha256(frame)
        view, model = _view_of(pipeline, threat)

        def change() -> bytes:
            # From the seed and the image alone, so that order, limits and threads change nothing.
            random = np.random.default_rng([settings.seed, int(image_id, 16)])
            if model is None:
                attacked = square_attack(
                    pipeline.logits, frame, label, settings=settings, random=random
                )
            else:
                with self._lock:
                    victim = self._victims.setdefault(view, Victim(model))
                image, variation = to_unit_range(frame), VARIATIONS[name]
                attacked = to_pixels(
                    ascend(
                        victim, image, label, variation=variation, settings=settings, random=random
                    )
                )
            return (attacked - frame).tobytes()  # wraps around, and compresses well

        effort = settings.queries if model is None else settings.steps
        key = [view, name, settings.eps_levels, effort, settings.seed, image_id, label]
        return frame + np.frombuffer(self._cache.get(key, change), np.uint8).reshape(frame.shape)


def _view_of(pipeline: Pipeline, threat: str) -> tuple[str, Differentiable | None]:
    """A name that all equal views share, and the model whose gradient the attacker may take."""
    classifier, defense = pipeline.classifier.network, pipeline.float_defense
    if threat == "black-box":
        return f"scores of {pipeline.identity}", None
    if threat == "adaptive":
        return f"all of {pipeline.float_identity}", lambda x: classifier(defense.differentiable(x))
    size = pipeline.classifier_size if threat == "known-size" else FRAME_SIZE
    name = f"{pipeline.classifier.weights_sha256} at {size}"
    return name, classifier if size == FRAME_SIZE else lambda x: classifier(
        tf.image.resize(x, size)
    )
