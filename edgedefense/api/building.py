"""`edgedefense build`."""

import shutil
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from edgedefense.api.classifier_choice import ClassifierOptions, InputRange, one_classifier
from edgedefense.build_folder import Build, open_build, replacing, require_replaceable
from edgedefense.calibration import calibration_frames
from edgedefense.catalog import DEFAULT_CLASSIFIER, DEFAULT_DEFENSE, DEFAULT_TARGET
from edgedefense.classifier_source import ClassifierSource
from edgedefense.defense import Defense, load_defense
from edgedefense.errors import InputError, JobError
from edgedefense.files import AnyPath, digest_of, optional_path
from edgedefense.images import pixels_sha256
from edgedefense.locations import cache_folder, source_sha256
from edgedefense.progress import Progress, no_progress
from edgedefense.reports.footprint import footprint, problems_of
from edgedefense.sizes import Size, parse_frame_size
from edgedefense.target import Target, load_target

_TOOLS = (
    "edgedefense",
    "ethos-u-vela",
    "keras",
    "numpy",
    "opencv-python-headless",
    "scikit-image",
    "tensorflow",
    "ziglang",
)
_CACHED_BUILDS = 32


def build(
    output: AnyPath = "build",
    *,
    target: AnyPath = DEFAULT_TARGET,
    sram: str | int | None = None,
    defense: AnyPath = DEFAULT_DEFENSE,
    classifier: AnyPath = DEFAULT_CLASSIFIER,
    classifier_weights: AnyPath | None = None,
    labels: AnyPath | None = None,
    input_range: InputRange | None = None,
    frame_size: str | int | None = None,
    calibration: AnyPath | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Build firmware into the folder `output`. A pipeline that cannot be deployed is a JobError."""
    require_replaceable(Path(output))
    profile, stages, size = (
        load_target(target, sram),
        load_defense(defense),
        parse_frame_size(frame_size),
    )
    source = one_classifier(classifier, ClassifierOptions(classifier_weights, labels, input_range))
    cached = deployable_build(profile, stages, source, size, optional_path(calibration), progress)
    with replacing(Path(output)) as staged:
        shutil.copytree(cached.folder, staged, dirs_exist_ok=True)
    return {"build": str(output), **footprint(cached)}


def deployable_build(
    target: Target,
    defense: Defense,
    classifier: ClassifierSource,
    frame_size: Size | None,
    calibration: Path | None,
    progress: Progress,
) -> Build:
    cached = cached_build(target, defense, classifier, frame_size, calibration, progress)
    if problems := problems_of(cached):
        # A layer that the NPU lacks is a fault of the input if it is in the user's own model.
        is_users = cached.manifest["cpu_operators"] and not classifier.is_from_hub
        raise (InputError if is_users else JobError)(
            f"{defense.name} cannot run on {target.name}: {'; '.join(problems)}"
        )
    return cached


def cached_build(
    target: Target,
    defense: Defense,
    classifier: ClassifierSource,
    frame_size: Size | None,
    calibration: Path | None,
    progress: Progress,
) -> Build:
    """The build for these settings, deployable or not, made only if the cache lacks it."""
    stages, size = defense.settings(), defense.frame_size(classifier.size, frame_size)
    frames, fingerprints = calibration_frames(calibration, size)
    settings = {
        "defense": {"name": defense.name, **stages},
        "classifier": classifier.settings(),
        "target": asdict(target),
        "frame_size": size,
        "calibration": {
            "source": "folder" if calibration else "built-in",
            "frames_sha256": digest_of([pixels_sha256(frame) for frame in frames]),
            "seen": fingerprints,  # so that scoring can refuse these photos
        },
        "notes": defense.notes_for(classifier.settings()),
        "tools": {name: version(name) for name in _TOOLS},
        "source_sha256": source_sha256(),
    }
    folder = cache_folder("builds") / digest_of(settings)[:32]
    with FileLock(cache_folder("locks") / folder.name):  # a second command waits, and reuses it
        if not _is_whole(folder):
            from edgedefense.api.build_steps import make_build

            shutil.rmtree(folder, ignore_errors=True)
            with replacing(folder) as staged:
                make_build(staged, settings, defense, classifier, frames, progress)
            _forget_old_builds(folder.parent)
        folder.touch()
        return open_build(folder)


def _is_whole(folder: Path) -> bool:
    try:
        cached = open_build(folder)
        return all(cached.file(name) for name in cached.manifest["files"])
    except InputError:
        return False


def _forget_old_builds(cache: Path) -> None:
    newest_first = sorted(cache.glob("[!.]*"), key=lambda path: -path.stat().st_mtime)
    for folder in newest_first[_CACHED_BUILDS:]:
        shutil.rmtree(folder, ignore_errors=True)
