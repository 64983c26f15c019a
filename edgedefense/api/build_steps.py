"""The steps of a build, in order. Apart from `building` because they import TensorFlow."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgedefense.build_folder import (
    DEFENSE_WEIGHTS,
    ELF,
    INT8_MODEL,
    PROJECT,
    VELA_MODEL,
    write_manifest,
)
from edgedefense.class_names import imagenet_classes
from edgedefense.defense import Defense
from edgedefense.filters import apply_filters
from edgedefense.images import Pixels
from edgedefense.networks.classifiers import load_classifier
from edgedefense.networks.pipeline import load_front
from edgedefense.progress import Progress
from edgedefense.simulators.direct import EmulatedProgram, to_int8
from edgedefense.simulators.native_filters import NativeFilters
from edgedefense.target import Target
from edgedefense.toolchain.firmware_project import write_and_link
from edgedefense.toolchain.generated_source import FirmwareData, job_list
from edgedefense.toolchain.lowering import lower
from edgedefense.toolchain.memory_plan import Plan, plan_memory
from edgedefense.toolchain.quantization import quantize, to_float_tflite
from edgedefense.toolchain.tflite_graph import Graph
from edgedefense.toolchain.vela import extract_program


def make_build(
    folder: Path,
    settings: dict[str, Any],
    defense: Defense,
    classifier_weights: Path,
    frames: Sequence[Pixels],
    progress: Progress,
) -> None:
    target, size = Target.from_fields(settings["target"]), settings["frame_size"]

    def filtered() -> Iterator[Pixels]:
        for done, frame in enumerate(frames):
            progress(f"{defense.name}: calibrating", done, len(frames))
            yield apply_filters(defense, frame)

    progress(f"{defense.name}: converting", 0, 1)
    classifier = load_classifier(settings["classifier"]["name"], classifier_weights)
    int8_tflite = quantize(
        to_float_tflite(lower(load_front(defense), classifier, size)), filtered()
    )

    progress(f"{defense.name}: compiling with Vela", 0, 1)
    plan = plan_memory(int8_tflite, target)
    (folder / INT8_MODEL).write_bytes(plan.int8_tflite)
    (folder / VELA_MODEL).write_bytes(plan.compiled.tflite)
    if weights := defense.weights_path():
        shutil.copyfile(weights, folder / DEFENSE_WEIGHTS)
    results = {
        "strips": {"count": plan.strips, "last_layer": plan.last_striped_layer},
        "cpu_operators": [asdict(operator) for operator in plan.compiled.cpu_operators],
        "memory": {"sram": plan.compiled.sram_bytes, "flash": plan.compiled.flash_bytes},
        "jobs": list(job_list(defense)),
        "layers": [asdict(layer) for layer in plan.compiled.layers],
    }
    if not plan.compiled.cpu_operators:
        progress(f"{defense.name}: linking", 0, 1)
        data = _firmware_data(plan, defense, target, size)
        results["memory"] = write_and_link(data, target, folder / PROJECT, folder / ELF)
        results["logits"] = {
            "scale": data.logit_scale,
            "zero_point": data.logit_zero_point,
            "arena_offset": data.program.output_offset,
            "self_test": data.self_test_logits.hex(),
        }
    write_manifest(folder, {**settings, **results})


def _firmware_data(
    plan: Plan, defense: Defense, target: Target, size: tuple[int, int]
) -> FirmwareData:
    program, graph = extract_program(plan.compiled.tflite), Graph(plan.int8_tflite)
    filters = NativeFilters()
    known_frame = filters.apply(defense, filters.test_pattern(*size))
    logits = graph.tensors[graph.output].quantization
    return FirmwareData(
        defense,
        size,
        program,
        estimated_cycles=plan.compiled.cycles,
        logit_scale=float(logits.scale[0]),
        logit_zero_point=int(logits.zeroPoint[0]),
        class_names=[entry.name for entry in imagenet_classes()],
        self_test_logits=EmulatedProgram(program, target.macs)(to_int8(known_frame)).tobytes(),
    )
