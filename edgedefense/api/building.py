"""`edgedefense build`."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from edgedefense.build_folder import (
    Build,
    open_build,
    replacing,
    require_replaceable,
)
from edgedefense.calibration import calibration_frames
from edgedefense.catalog import DEFAULT_CLASSIFIER, DEFAULT_DEFENSE, DEFAULT_TARGET
from edgedefense.defense import FRAME_SIZE, load_defense
from edgedefense.errors import InputError, JobError
from edgedefense.files import AnyPath, digest_of, optional_path, sha256_of
from edgedefense.hub import classifier_weights_path
from edgedefense.images import Pixels, pixels_sha256
from edgedefense.locations import cache_folder, source_sha256
from edgedefense.progress import Progress, no_progress
from edgedefense.reports.footprint import footprint, problems_of
from edgedefense.target import load_target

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
_CACHED_BUILDS = 16


def build(
    output: AnyPath = "build",
    *,
    target: str = DEFAULT_TARGET,
    defense: AnyPath = DEFAULT_DEFENSE,
    classifier: str = DEFAULT_CLASSIFIER,
    classifier_weights: AnyPath | None = None,
    calibration: AnyPath | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Build firmware into the folder `output`. A pipeline that cannot be deployed is a JobError."""
    require_replaceable(Path(output))
    cached = cached_build(
        target=target,
        defense=defense,
        classifier=classifier,
        classifier_weights=classifier_weights,
        calibration=calibration,
        progress=progress,
    )
    if problems := problems_of(cached):
        raise JobError(
            f"{cached.manifest['defense']['name']} cannot run on {target}: {'; '.join(problems)}"
        )
    with replacing(Path(output)) as staged:
        shutil.copytree(cached.folder, staged, dirs_exist_ok=True)
    return {"build": str(output), **footprint(cached)}


def cached_build(
    *,
    target: str = DEFAULT_TARGET,
    defense: AnyPath = DEFAULT_DEFENSE,
    classifier: str = DEFAULT_CLASSIFIER,
    classifier_weights: AnyPath | None = None,
    calibration: AnyPath | None = None,
    progress: Progress = no_progress,
) -> Build:
    """The build for these settings, deployable or not, made only if the cache lacks it."""
    profile, stages = load_target(target), load_defense(defense)
    defense_settings = {"name": stages.name, **stages.settings()}
    frames = calibration_frames(optional_path(calibration), FRAME_SIZE)
    weights = classifier_weights_path(classifier, optional_path(classifier_weights))
    settings = {
        "defense": defense_settings,
        "classifier": {"name": classifier, "weights_sha256": sha256_of(weights)},
        "target": asdict(profile),
        "frame_size": FRAME_SIZE,
        "calibration": _describe(frames, is_built_in=calibration is None),
        "tools": {name: version(name) for name in _TOOLS},
        "source_sha256": source_sha256(),
    }
    folder = cache_folder("builds") / digest_of(settings)[:32]
    if not _is_whole(folder):
        from edgedefense.api.build_steps import make_build

        shutil.rmtree(folder, ignore_errors=True)
        with replacing(folder) as staged:
            make_build(staged, settings, stages, weights, frames, progress)
        _forget_old_builds(folder.parent)
    folder.touch()
    return open_build(folder)


def _describe(frames: Sequence[Pixels], *, is_built_in: bool) -> dict[str, Any]:
    """Each frame's hash is kept so that scoring can refuse an image that was calibrated on."""
    source = "built-in" if is_built_in else "folder"
    return {"source": source, "frames_sha256": [pixels_sha256(frame) for frame in frames]}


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
