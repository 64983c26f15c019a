"""One frame's attack and prediction. TensorFlow is loaded only for what the cache lacks."""

import numpy as np

from edgedefense.attack_settings import AttackSettings
from edgedefense.cache import Cache
from edgedefense.evaluation.pipelines import Pipeline
from edgedefense.images import Pixels, pixels_sha256, to_pixels, to_unit_range
from edgedefense.sizes import Size

_CACHE = Cache("evaluation")


def predict(pipeline: Pipeline, frame: Pixels) -> int:
    """Of equal logits the first wins, as in the firmware."""

    def best() -> bytes:
        from edgedefense.evaluation.engines import logits_of

        return b"%d" % logits_of(pipeline)(frame).argmax()

    return int(_CACHE.get([pipeline.identity, pixels_sha256(frame)], best))


def attacked(
    pipeline: Pipeline, threat: str, name: str, settings: AttackSettings, frame: Pixels, label: int
) -> Pixels:
    if name == "none":
        return frame
    image_id = pixels_sha256(frame)

    def change() -> bytes:
        # From the seed and the image alone, so that order, limits and workers change nothing.
        random = np.random.default_rng([settings.seed, int(image_id, 16)])
        result = _attack(pipeline, threat, name, settings, frame, label, random)
        return (result - frame).tobytes()  # wraps around, and compresses well

    effort = settings.queries if threat == "black-box" else settings.steps
    view = _name_of_view(pipeline, threat)
    key = [view, name, settings.eps_levels, effort, settings.seed, image_id, label]
    return frame + np.frombuffer(_CACHE.get(key, change), np.uint8).reshape(frame.shape)


def _attack(
    pipeline: Pipeline,
    threat: str,
    name: str,
    settings: AttackSettings,
    frame: Pixels,
    label: int,
    random: np.random.Generator,
) -> Pixels:
    from edgedefense.attacks.sign_ascent import VARIATIONS, ascend
    from edgedefense.attacks.square import square_attack
    from edgedefense.evaluation.engines import classifier_victim, logits_of, whole_victim

    if threat == "black-box":
        return square_attack(logits_of(pipeline), frame, label, settings=settings, random=random)
    if threat == "adaptive":
        victim = whole_victim(pipeline)
    else:
        size = _size_seen(pipeline, threat)
        victim = classifier_victim(pipeline.classifier, None if size == frame.shape[:2] else size)
    image, variation = to_unit_range(frame), VARIATIONS[name]
    return to_pixels(
        ascend(victim, image, label, variation=variation, settings=settings, random=random)
    )


def _name_of_view(pipeline: Pipeline, threat: str) -> str:
    """Attackers who see the same share a name, and so their attacked images."""
    if threat == "black-box":
        return f"scores of {pipeline.identity}"
    if threat == "adaptive":
        return f"all of {pipeline.float_identity}"
    return f"{pipeline.classifier.identity} at {_size_seen(pipeline, threat)}"


def _size_seen(pipeline: Pipeline, threat: str) -> Size:
    """A classifier that takes only one size gives it away to any attacker."""
    if threat == "known-size" or pipeline.classifier.size:
        return pipeline.defense.output_size(pipeline.frame_size)
    return pipeline.frame_size
