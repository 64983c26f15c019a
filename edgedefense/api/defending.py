"""`edgedefense defend`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from edgedefense.attacks.catalog import attacks_by_threat, settings_used_by
from edgedefense.data.image_folder import new_folder, write_images
from edgedefense.data.image_listing import Listing, list_images
from edgedefense.data.images import read_frame
from edgedefense.errors import InputError, refuse_unused
from edgedefense.evaluation.pipelines import pipeline_for
from edgedefense.evaluation.saving import defended_pngs, frame_size_for
from edgedefense.networks.choice import ClassifierOptions, Colours, InputRange, choose_classifier
from edgedefense.specs.attack_settings import AttackSettings, bound_of
from edgedefense.specs.catalog import DEFAULT_CLASSIFIER, DEFAULT_DEFENSE, PATCH
from edgedefense.specs.defense import load_defense
from edgedefense.specs.results import DefendResult
from edgedefense.support.files import AnyPath
from edgedefense.support.host_tuning import one_image_to_a_core
from edgedefense.support.parallel import in_parallel
from edgedefense.support.progress import Progress, no_progress
from edgedefense.support.sizes import parse_frame_size


def defend(
    images: Sequence[AnyPath],
    output: AnyPath,
    *,
    defense: AnyPath | None = None,
    frame_size: str | int | None = None,
    show: bool = False,
    attack: str | None = None,
    threat: str | None = None,
    patch: int | None = None,
    eps: str | float = "8/255",
    classifier: AnyPath | None = None,
    classifier_weights: AnyPath | None = None,
    labels: AnyPath | None = None,
    input_range: InputRange | None = None,
    input_mean: Colours | None = None,
    input_std: Colours | None = None,
    progress: Progress = no_progress,
) -> DefendResult:
    """Write what the classifier would see of each photo, or folder of photos, as a PNG file.

    With `show`, each file is instead a picture of the photo being attacked and then defended.
    """
    one_image_to_a_core()
    strength = AttackSettings.checked(eps, AttackSettings.steps, AttackSettings.queries, 0, patch)
    threat = threat or (PATCH if attack == PATCH else "gray-box")
    plan = attacks_by_threat([attack := attack or (PATCH if threat == PATCH else "pgd")], [threat])
    changed = {"threat": threat != "gray-box", "eps": strength.eps != AttackSettings().eps}
    if show and attack != "none":
        strength.require_only(settings_used_by(plan))
    if threat == PATCH and not patch:
        raise InputError("--threat patch needs the sticker's side in pixels, such as --patch 5")
    if not show:
        refuse_unused("only --show attacks", attack=attack != "pgd", patch=patch, **changed)
    if attack == "none":
        refuse_unused("--attack is none", **changed)
    found = [
        list_images(each) if each.is_dir() else Listing([each], []) for each in map(Path, images)
    ]
    paths, options = (
        [path for each in found for path in each.paths],
        ClassifierOptions(classifier_weights, labels, input_range, input_mean, input_std),
    )
    chosen = (
        choose_classifier(classifier or DEFAULT_CLASSIFIER, options) if show or classifier else None
    )
    options.require_used_by([chosen] if chosen else [])
    stages = load_defense(defense or (chosen.default_defense if chosen else DEFAULT_DEFENSE))
    if stages.masks and not show:
        raise InputError(
            "masks show the classifier many frames for each photo; see one with --show"
        )
    stages = stages.settled(chosen, patch)
    size = frame_size_for(
        paths, stages, chosen, parse_frame_size(frame_size), attacks=show and attack != "none"
    )
    files = defended_pngs(paths, stages, size, channels := chosen.channels if chosen else 3)
    if show and chosen:
        from edgedefense.evaluation.walk_through import walk_through
        from edgedefense.reports.stage_picture import stage_picture

        pipeline = pipeline_for(chosen, stages, size, progress, in_int8=bool(stages.masks))
        walk = partial(walk_through, pipeline, threat, attack, strength)
        bound = bound_of(threat, strength.as_typed())
        named = ", ".join(dict.fromkeys([attack, threat]))  # a sticker's have the same name
        caption = f"{named}, {bound}; {chosen.name} in {pipeline.precision}"
        frames = (read_frame(path, *size, channels) for path in paths)
        files = (stage_picture(steps, caption) for steps in in_parallel(walk, frames))
    with new_folder(Path(output)) as staged:
        names = write_images(paths, files, staged, progress)
    return DefendResult(
        folder=str(output),
        defense=stages.name,
        images=[
            {"file": str(a), "defended": str(Path(output, b))}
            for a, b in zip(paths, names, strict=True)
        ],
        notes=[note for each in found for note in each.notes],
    )
