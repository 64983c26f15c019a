"""Attacking frames, and their predictions. TensorFlow is loaded only for what the cache lacks."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from edgedefense.attacks.attack import Batch, images_at_once
from edgedefense.attacks.catalog import ATTACKS
from edgedefense.data.datasets import Sample
from edgedefense.data.images import Pixels, pixels_sha256
from edgedefense.errors import InputError
from edgedefense.evaluation.engines import camera_of, float_engine, scorer_of
from edgedefense.evaluation.masking import Masked
from edgedefense.evaluation.pipelines import Pipeline
from edgedefense.specs.attack_settings import AttackSettings
from edgedefense.specs.catalog import AUTO, CERTIFIED, PATCH
from edgedefense.support.cache import Cache
from edgedefense.support.parallel import core_count
from edgedefense.support.sizes import Size, as_text

if TYPE_CHECKING:
    from edgedefense.attacks.victim import Victim

_CACHE = Cache("evaluation")
_CALLS_IN_A_GROUP = 16


def predict(pipeline: Pipeline, frame: Pixels) -> int:
    return predict_each(pipeline, [frame])[0]


def predict_each(pipeline: Pipeline, frames: Sequence[Pixels]) -> list[int]:
    """Of equal logits the first wins, as in the firmware."""

    def answers(rows: Sequence[int]) -> list[int]:
        return scorer_of(pipeline)(np.stack([frames[n] for n in rows])).argmax(axis=1).tolist()

    if (
        pipeline.build and images_at_once(pipeline.picture_shape) > 1 and not pipeline.defense.masks
    ):  # quicker than a file each
        return answers(range(len(frames)))
    keys = [[pipeline.identity, pixels_sha256(frame)] for frame in frames]
    return list(map(int, _CACHE.get_each(keys, lambda rows: [b"%d" % n for n in answers(rows)])))


def is_certified(pipeline: Pipeline, frame: Pixels, label: int) -> bool:
    key = [CERTIFIED, pipeline.identity, pixels_sha256(frame), label]
    return _CACHE.get_typed(
        key, lambda: cast(Masked, scorer_of(pipeline)).is_certified(frame, label), bool
    )


def under_threat(
    pipeline: Pipeline, threat: str, pictures: Sequence[Pixels]
) -> tuple[Pipeline, list[Pixels]]:
    """A sticker is measured in pixels of the frame, so it goes on after the camera."""
    if threat != PATCH:
        return pipeline, list(pictures)
    return pipeline.on_frames, list(map(camera_of(pipeline), pictures))


def attacked(
    pipeline: Pipeline, threat: str, name: str, settings: AttackSettings, frame: Pixels, label: int
) -> tuple[Pixels, bool]:
    return all_attacked(pipeline, threat, name, settings, [frame], [label])[0]


def all_attacked(
    pipeline: Pipeline,
    threat: str,
    name: str,
    settings: AttackSettings,
    frames: Sequence[Pixels],
    labels: Sequence[int],
) -> list[tuple[Pixels, bool]]:
    """Each attacked frame, and whether its attack stalled for want of a gradient."""
    if name == "none":
        return [(frame, False) for frame in frames]
    require_meaningful(pipeline, threat, name)
    if name == PATCH and (settings.patch or 0) > min(pipeline.frame_size):
        raise InputError(
            f"--patch {settings.patch} is larger than the {as_text(pipeline.frame_size)} frame"
        )
    attack, image_ids = ATTACKS[name], list(map(pixels_sha256, frames))

    def changes(rows: list[int]) -> list[bytes]:
        # From the seed and the image alone, so that order, limits and workers change nothing.
        randoms = [np.random.default_rng([settings.seed, int(image_ids[n], 16)]) for n in rows]
        batch = Batch(np.stack(frames)[rows], np.array(labels, np.int32)[rows], randoms)
        found, stalls = attack(_victim(pipeline, threat, name), batch, settings)
        pairs = zip(stalls, found - batch.frames, strict=True)  # it wraps, and compresses well
        return [is_stalled.tobytes() + change.tobytes() for is_stalled, change in pairs]

    effort = attack.effort and getattr(settings, attack.effort)
    shared = [_name_of_view(pipeline, threat, name), name, settings.eps, effort, settings.seed]
    shared += [pipeline.camera] * bool(pipeline.camera)
    keys = [[*shared, *image] for image in zip(image_ids, labels, strict=True)]
    return [
        (frame + np.frombuffer(stored, np.uint8, offset=1).reshape(frame.shape), bool(stored[0]))
        for frame, stored in zip(frames, _CACHE.get_each(keys, changes), strict=True)
    ]


def require_meaningful(pipeline: Pipeline, threat: str, name: str) -> None:
    if name == AUTO and threat != "adaptive" and pipeline.defense.stages:
        raise InputError(
            f"{AUTO} stops at the first change that fools what it sees, so under {threat} it would "
            f"flatter the defense {pipeline.defense.name}; use --threat adaptive, or another attack"
        )


def in_groups(samples: Sequence[Sample], pipelines: Sequence[Pipeline]) -> list[Sequence[Sample]]:
    """Those of one group are attacked together. It is large, so that its survivors fill a call."""
    at_once = min(images_at_once(pipeline.picture_shape) for pipeline in pipelines)
    most = 1 if at_once == 1 else _CALLS_IN_A_GROUP * at_once
    rounds = math.ceil(len(samples) / (most * core_count()))
    size = math.ceil(len(samples) / (rounds * core_count())) if samples else 1
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def _victim(pipeline: Pipeline, threat: str, name: str) -> "Victim":
    from edgedefense.attacks.victim import Victim
    from edgedefense.networks.float_camera import frames_of
    from edgedefense.networks.quick_layers import prefers_bfloat16

    def deployed(frames: Pixels) -> np.ndarray:
        return scorer_of(pipeline)(frames)

    if threat == "black-box" and pipeline.build:
        return Victim(deployed).answering_by(deployed)
    engine, size = float_engine(pipeline.classifier), _size_seen(pipeline, threat)

    def on_pictures(victim: Victim) -> Victim:
        """The camera is no secret, under any threat."""
        camera = pipeline.camera
        return victim.behind(camera, partial(frames_of, camera)) if camera else victim

    if name == PATCH:
        victim = engine.defended(pipeline)[1]
        return victim.answering_by(scorer_of(pipeline)) if pipeline.build else victim
    if name == AUTO:
        victim = on_pictures(engine.defended(pipeline)[1])
        rough = on_pictures(engine.rough(pipeline))
        victim = victim.searched_through(rough, scores_alike=not prefers_bfloat16())
        return victim.answering_by(deployed) if pipeline.build else victim
    if threat in ("adaptive", "black-box"):
        return on_pictures(engine.defended(pipeline)[1])
    return on_pictures(engine.bare_victim.at_size(None if size == pipeline.frame_size else size))


def _name_of_view(pipeline: Pipeline, threat: str, attack: str) -> str:
    """Attackers who see the same share a name, and so their attacked images."""
    if attack in (AUTO, PATCH):
        return f"all of {pipeline.float_identity}, and scores of {pipeline.identity}"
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
