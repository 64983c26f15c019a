"""The steps of a build, in order. Apart from `building` because they import TensorFlow."""

import shutil
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgedefense.build_folder import (
    CLASSIFIER_STEM,
    DEFENSE_WEIGHTS,
    INT8_MODEL,
    VELA_MODEL,
    write_manifest,
)
from edgedefense.cache import Cache
from edgedefense.classifier_source import ClassifierSource
from edgedefense.defense import Defense
from edgedefense.errors import InputError
from edgedefense.filters import apply_filters
from edgedefense.images import Pixels
from edgedefense.locations import source_sha256
from edgedefense.networks.classifiers import load_classifier
from edgedefense.networks.fronts import front_of
from edgedefense.progress import Progress
from edgedefense.simulators.direct import EmulatedProgram, to_int8
from edgedefense.simulators.ethos_u55.commands import EmulatorError
from edgedefense.simulators.native_filters import NativeFilters
from edgedefense.sizes import Size
from edgedefense.target import Target
from edgedefense.toolchain.firmware_project import write_and_link
from edgedefense.toolchain.generated_source import FirmwareData, job_list
from edgedefense.toolchain.int8_classifier import behind_front
from edgedefense.toolchain.lowering import lower
from edgedefense.toolchain.memory_plan import Plan, plan_memory
from edgedefense.toolchain.quantization import quantize
from edgedefense.toolchain.tflite_graph import Graph
from edgedefense.toolchain.vela import compile_for_npu, extract_program


def make_build(
    folder: Path,
    settings: dict[str, Any],
    defense: Defense,
    classifier: ClassifierSource,
    frames: Sequence[Pixels],
    progress: Progress,
) -> None:
    target, size = Target.from_fields(settings["target"]), settings["frame_size"]
    what_shapes_int8 = [
        defense.settings(),
        classifier.identity,
        settings["calibration"]["frames_sha256"],
        size,
        settings["tools"],
        source_sha256(with_firmware=False),
    ]
    int8_tflite = Cache("stages").get(
        what_shapes_int8, lambda: _quantized(defense, classifier, size, frames, progress)
    )

    progress(f"{defense.name}: compiling with Vela", 0, 1)
    plan = plan_memory(int8_tflite, target)
    (folder / INT8_MODEL).write_bytes(int8_tflite)
    (folder / VELA_MODEL).write_bytes(plan.compiled.tflite)
    if weights := defense.weights_path():
        shutil.copyfile(weights, folder / DEFENSE_WEIGHTS)
    if not classifier.is_from_hub:
        shutil.copyfile(
            classifier.path, folder / (CLASSIFIER_STEM + classifier.path.suffix.lower())
        )
    results: dict[str, Any] = {
        "strips": {"count": plan.strips, "last_layer": plan.last_striped_layer},
        "cpu_operators": [asdict(operator) for operator in plan.compiled.cpu_operators],
        "memory": {"sram": plan.compiled.sram_bytes, "flash": plan.compiled.flash_bytes},
        "jobs": list(job_list(defense)),
        "layers": [asdict(layer) for layer in plan.compiled.layers],
    }
    if not plan.compiled.cpu_operators:
        progress(f"{defense.name}: linking", 0, 1)
        try:
            data = _firmware_data(Graph(int8_tflite), plan, defense, classifier, target, size)
        except EmulatorError as error:
            raise InputError(
                f"the layer {_first_layer_not_emulated(int8_tflite, target)} is not supported, "
                f"so the firmware could not test itself ({error}); replace that layer"
            ) from None
        results["memory"] = write_and_link(data, folder)
        results["program_id"] = data.program.short_id
        results["logits"] = {
            "scale": data.logit_scale,
            "zero_point": data.logit_zero_point,
            "arena_offset": data.program.output_offset,
            "self_test": data.self_test_logits.hex(),
        }
    write_manifest(folder, {**settings, **results})


def _quantized(
    defense: Defense,
    classifier: ClassifierSource,
    size: Size,
    frames: Sequence[Pixels],
    progress: Progress,
) -> bytes:
    def filtered() -> Iterator[Pixels]:
        for done, frame in enumerate(frames):
            progress(f"{defense.name}: calibrating", done, len(frames))
            yield apply_filters(defense, frame)

    progress(f"{defense.name}: converting", 0, 1)
    front = front_of(defense)
    if classifier.is_int8:
        return behind_front(classifier.path, classifier.input_range, front, size, filtered())
    return quantize(lower(front, load_classifier(classifier), size), filtered())


def _firmware_data(
    graph: Graph,
    plan: Plan,
    defense: Defense,
    classifier: ClassifierSource,
    target: Target,
    size: Size,
) -> FirmwareData:
    program, filters = extract_program(plan.compiled.tflite), NativeFilters()
    known_frame = filters.apply(defense, filters.test_pattern(*size))
    logits = graph.tensors[graph.output].quantization
    return FirmwareData(
        defense,
        target,
        size,
        program,
        estimated_cycles=plan.compiled.cycles,
        logit_scale=float(logits.scale[0]),
        logit_zero_point=int(logits.zeroPoint[0]),
        class_names=classifier.class_names,
        self_test_logits=EmulatedProgram(program, target.macs)(to_int8(known_frame)).tobytes(),
    )


def _first_layer_not_emulated(int8_tflite: bytes, target: Target) -> str:
    graph = Graph(int8_tflite)
    operators = graph.operators

    def fails_by(last: int) -> bool:
        graph.operators, graph.outputs = operators[: last + 1], operators[last].outputs[:1]
        compiled = compile_for_npu(graph.to_bytes(), target)
        try:
            if not compiled.cpu_operators:
                EmulatedProgram(extract_program(compiled.tflite), target.macs)
        except EmulatorError:
            return True
        return False

    culprit = operators[bisect_left(range(len(operators) - 1), True, key=fails_by)]
    return f"{graph.name(culprit.outputs[0])} ({graph.kind(culprit)})"
