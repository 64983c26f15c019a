"""Pipelines brought to life. A process loads each once, and any thread may then call it."""

import gc
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from edgedefense.builds.folder import open_build
from edgedefense.data.images import Pixels
from edgedefense.evaluation.masking import Masked
from edgedefense.evaluation.pipelines import Pipeline
from edgedefense.networks.tflite.litert import LiteRt
from edgedefense.simulators.direct import EmulatedProgram, to_int8
from edgedefense.simulators.native_filters import native_camera, native_filters
from edgedefense.specs.classifier import Classifier
from edgedefense.specs.manifest import INT8_MODEL, VELA_MODEL
from edgedefense.support.host_tuning import onednn_on_any_cpu
from edgedefense.toolchain.vela import extract_program

if TYPE_CHECKING:
    from edgedefense.evaluation.float_engine import FloatEngine

Scorer = Callable[[Pixels], np.ndarray]  # from a stack of frames to their logits

_LOADING, _MOST_KEPT_BYTES = threading.Lock(), 32 << 20
_float_engines: dict[Classifier, "FloatEngine"] = {}


def scorer_of(pipeline: Pipeline) -> Scorer:
    with _LOADING:
        if pipeline.build:
            return _int8_scorer(pipeline)
    return float_engine(pipeline.classifier).scorer_behind(pipeline)


def float_engine(classifier: Classifier) -> "FloatEngine":
    with _LOADING:
        if classifier not in _float_engines:
            if classifier.is_made_by_harden:
                onednn_on_any_cpu()
            from edgedefense.evaluation.float_engine import FloatEngine

            _float_engines.clear()  # graphs are large, and commands take one classifier at a time
            gc.collect()
            _float_engines[classifier] = FloatEngine(classifier)
        return _float_engines[classifier]


def release_engines() -> None:
    """After a command. Only a small classifier's own graphs are worth their memory to the next."""
    with _LOADING:
        for classifier in list(_float_engines):
            _float_engines[classifier].keep_only_bare()
            if _float_engines[classifier].weight_bytes > _MOST_KEPT_BYTES:
                del _float_engines[classifier]
        _int8_scorer.cache_clear()
        gc.collect()  # TensorFlow's graphs are full of cycles


@lru_cache(8)
def _int8_scorer(pipeline: Pipeline) -> Scorer:
    build = open_build(cast(Path, pipeline.build))
    filters, logits = native_filters(build.defense.filters, build.project()), build.manifest.logits
    run: EmulatedProgram | LiteRt
    if pipeline.engine == "exact":
        program = extract_program(build.file(VELA_MODEL).read_bytes())
        run = EmulatedProgram(program, build.target.npu.macs)
    else:
        run = LiteRt(build.file(INT8_MODEL).read_bytes())

    def scores(frames: Pixels) -> np.ndarray:
        levels = run.on_each(to_int8(np.stack(list(map(filters, frames)))))
        return (levels - np.float32(logits.zero_point)) * logits.scale

    masks = build.defense.masks
    of_frames = Masked(masks, build.frame_size, scores) if masks else scores
    if not pipeline.camera:
        return of_frames
    shrink = camera_of(pipeline)
    return lambda pictures: of_frames(np.stack(list(map(shrink, pictures))))


@lru_cache(8)
def camera_of(pipeline: Pipeline) -> Callable[[Pixels], Pixels]:
    """From a picture to the frame, by the firmware's C."""
    if not (pipeline.build and (camera := pipeline.camera)):
        return lambda frame: frame
    shrink = native_camera(camera, open_build(pipeline.build).project())
    return lambda picture: shrink(camera.buffer_of(picture))
