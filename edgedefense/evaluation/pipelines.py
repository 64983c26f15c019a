"""The things that are scored: a float pipeline, or a build's int8 one."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from edgedefense.build_folder import INT8_MODEL, VELA_MODEL, Build
from edgedefense.defense import FRAME_SIZE, Defense
from edgedefense.files import digest_of, sha256_of
from edgedefense.hub import classifier_weights_path
from edgedefense.images import Pixels
from edgedefense.networks.classifiers import load_classifier
from edgedefense.networks.concurrent_graph import ConcurrentGraph
from edgedefense.networks.pipeline import FloatDefense
from edgedefense.simulators.direct import EmulatedProgram, to_int8
from edgedefense.simulators.native_filters import NativeFilters
from edgedefense.toolchain.quantization import interpreter_for
from edgedefense.toolchain.vela import extract_program


@dataclass
class Classifier:
    name: str
    weights: Path | None = None

    def __post_init__(self) -> None:
        self.weights_sha256 = sha256_of(classifier_weights_path(self.name, self.weights))
        self.network = ConcurrentGraph(load_classifier(self.name, self.weights))


class Pipeline:
    """Safe to call from several threads."""

    precision = "float"

    def __init__(self, classifier: Classifier, defense: Defense) -> None:
        self.classifier, self.defense = classifier, defense
        self.float_defense = FloatDefense(defense)
        # Names are left out, so that equal pipelines share what is cached.
        self.float_identity = digest_of([classifier.weights_sha256, defense.settings()])
        self.identity = self.float_identity

    @cached_property
    def classifier_size(self) -> tuple[int, int]:
        return self.float_defense.output_size(FRAME_SIZE)

    def logits(self, frame: Pixels) -> np.ndarray:
        return self.classifier.network(self.float_defense(frame)).numpy()[0]


class Int8Pipeline(Pipeline):
    """The firmware's C filters, then LiteRT (quick) or the NPU emulator (exact)."""

    precision = "int8"

    def __init__(self, classifier: Classifier, build: Build, engine: str) -> None:
        super().__init__(classifier, build.defense)
        self.identity = digest_of([build.manifest["files"], engine])
        self._filters, self._logits = NativeFilters(build.project()), build.manifest["logits"]
        if engine == "exact":
            program = extract_program(build.file(VELA_MODEL).read_bytes())
            self._engine = EmulatedProgram(program, build.target.macs).__call__
        else:
            self._engine = _LiteRt(build.file(INT8_MODEL).read_bytes()).__call__

    def logits(self, frame: Pixels) -> np.ndarray:
        levels = self._engine(to_int8(self._filters.apply(self.defense, frame)))
        return (levels.astype(np.float32) - self._logits["zero_point"]) * self._logits["scale"]


class _LiteRt(threading.local):
    """One interpreter for each thread."""

    def __init__(self, int8_tflite: bytes) -> None:
        self._interpreter = interpreter_for(int8_tflite)
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        self._interpreter.set_tensor(self._input, values[None])
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output)[0]
