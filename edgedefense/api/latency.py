"""`edgedefense report-latency`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgedefense.api.building import cached_build
from edgedefense.build_folder import Build, open_build
from edgedefense.catalog import DEFAULT_TARGET
from edgedefense.defense import load_defense
from edgedefense.files import AnyPath
from edgedefense.progress import Progress, no_progress
from edgedefense.reports.latency import latency_of
from edgedefense.simulators.programs import QEMU

SHIPPED_DEFENSES = ("none", "paper", "paper:fsrcnn")


def report_latency(
    builds: Sequence[AnyPath] = (),
    *,
    defenses: Sequence[AnyPath] = (),
    target: str = DEFAULT_TARGET,
    classifier_weights: AnyPath | None = None,
    layers: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Time and memory of builds, and of defenses, which are compiled whether or not they fit."""
    opened = [open_build(Path(folder)) for folder in builds]
    defenses = defenses or (() if builds else SHIPPED_DEFENSES)
    for defense in defenses:  # a mistake in the last must not wait for the first to compile
        load_defense(defense).settings()
    reports = [{"build": str(build.folder), **_measure(build, layers)} for build in opened]
    for defense in defenses:
        build = cached_build(
            target=target, defense=defense, classifier_weights=classifier_weights, progress=progress
        )
        reports.append({"build": None, **_measure(build, layers)})
    return {"builds": reports}


def _measure(build: Build, layers: bool) -> dict[str, Any]:
    if build.manifest["cpu_operators"]:
        reason = "operators on the CPU, which the firmware cannot run"
        return latency_of(build, None, reason, layers=layers)
    if not QEMU.find():
        return latency_of(build, None, QEMU.why_missing, layers=layers)
    from edgedefense.simulators.instruction_count import count_instructions

    return latency_of(build, count_instructions(build), None, layers=layers)
