"""Checks that the commands which score share. They run before TensorFlow is imported."""

from collections.abc import Sequence
from pathlib import Path

from edgedefense.build_folder import Build
from edgedefense.catalog import DEFAULT_CLASSIFIER
from edgedefense.defense import Defense, load_defense
from edgedefense.errors import InputError
from edgedefense.files import AnyPath, optional_path, sha256_of
from edgedefense.hub import classifier_weights_path


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"a limit must be at least 1, not {limit}")


def distinct_defenses(names: Sequence[AnyPath]) -> list[Defense]:
    defenses: dict[str, Defense] = {}
    for defense in map(load_defense, names):
        defense.settings()
        if defenses.setdefault(defense.name, defense) != defense:
            raise InputError(f"two defenses are named {defense.name}; rename a file")
    return list(defenses.values())


def classifiers_for(
    names: Sequence[str], weights: AnyPath | None, build: Build | None, *, has_defenses: bool
) -> dict[str, Path]:
    """Each classifier's float weights. A build's own classifier is always among them."""
    built = build.manifest["classifier"] if build else None
    chosen = list(dict.fromkeys([*names, *([built["name"]] if built else [])])) or [
        DEFAULT_CLASSIFIER
    ]
    if len(chosen) > 1 and weights:
        raise InputError("--classifier-weights is for one classifier; score them one at a time")
    if len(chosen) > 1 and built and not has_defenses:
        raise InputError(f"the build holds {built['name']}; other classifiers need a --defense")
    paths = {name: classifier_weights_path(name, optional_path(weights)) for name in chosen}
    if built and sha256_of(paths[built["name"]]) != built["weights_sha256"]:
        raise InputError(
            "the build has other classifier weights; name them with --classifier-weights"
        )
    return paths
