"""`edgedefense harden`."""

import sys
from importlib.util import find_spec
from pathlib import Path

from edgedefense.errors import InputError, refuse_unused, require_between, require_known
from edgedefense.evaluation.cluster import Cluster
from edgedefense.evaluation.hardening import Scoring, harden_and_compare, harden_only
from edgedefense.evaluation.selection import Sampling
from edgedefense.networks.choice import ClassifierOptions, Colours, InputRange, choose_classifier
from edgedefense.specs import catalog
from edgedefense.specs.attack_settings import AttackSettings, parse_eps
from edgedefense.specs.classifier import KERAS, TFLITE
from edgedefense.specs.defense import load_defense
from edgedefense.specs.masks import DEFAULT_GRID, LARGEST_GRID, Masks
from edgedefense.specs.results import HardenResult
from edgedefense.specs.target import load_target
from edgedefense.support.files import AnyPath, Output, optional_path
from edgedefense.support.host_tuning import one_image_to_a_core, onednn_on_any_cpu
from edgedefense.support.progress import Progress, no_progress
from edgedefense.support.sizes import FRAME_SIDES, parse_frame_size
from edgedefense.training.hardening_job import HardeningJob, HardeningRecipe, classes_to_learn


def harden(
    data: AnyPath,
    output: AnyPath | None = None,
    *,
    classifier: AnyPath | None = None,
    teacher: AnyPath | None = None,
    classifier_weights: AnyPath | None = None,
    labels: AnyPath | None = None,
    input_range: InputRange | None = None,
    input_mean: Colours | None = None,
    input_std: Colours | None = None,
    frame_size: str | int | None = None,
    against: str = "pixels",
    eps: str | float = "8/255",
    patch: int | None = None,
    grid: int | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    flips: bool = False,
    erase: bool = False,
    average: bool = False,
    attack_steps: int | None = None,
    width: int | None = None,
    backend: str = catalog.BACKENDS[0],
    evaluation: AnyPath | None = None,
    limit: int = catalog.DEFAULT_SCORED,
    target: AnyPath = catalog.DEFAULT_TARGET,
    batch: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> HardenResult:
    """Train a classifier, or a new small one, on attacked images. The same call resumes it."""
    one_image_to_a_core()
    require_known("threat to harden against", against, catalog.HARDENED_AGAINST)
    _require_backend(backend, classifier)
    masks = _masks_for(against, eps, patch, grid)
    recipe = HardeningRecipe(
        parse_eps(eps),
        epochs,
        minutes,
        batch,
        rate,
        attack_steps,
        flips,
        width,
        seed,
        masks,
        erase,
        average,
    )
    scoring = Scoring(
        load_target(target),
        optional_path(evaluation),
        Sampling(limit, all_images=True),
        Cluster(workers, scheduler),
    )
    (file := Output(Path(output or f"hardened{KERAS}"), overwrite)).require_free_as(KERAS)
    size = parse_frame_size(frame_size)
    if not classifier:  # before a teacher's file loads TensorFlow
        onednn_on_any_cpu()
    own_labels = labels if classifier or teacher else None  # otherwise they name new classes
    options = ClassifierOptions(classifier_weights, own_labels, input_range, input_mean, input_std)
    chosen, tutor = (
        choose_classifier(name, options) if name else None for name in (classifier, teacher)
    )
    options.require_used_by([each for each in (chosen, tutor) if each])
    if chosen:
        refuse_unused("it sizes a new network; leave out --classifier", width=width)
    else:
        size = size or catalog.DEFAULT_SMALL_FRAME
    if chosen and chosen.is_made_by_harden:
        onednn_on_any_cpu()
    size = load_defense("none").frame_size(chosen.size if chosen else None, size)
    if masks:
        masks.require_suits(size)
    names = classes_to_learn(Path(data), chosen or tutor, labels)
    job = HardeningJob(chosen, names, size, recipe, file, tutor)
    if backend != "jax":
        return harden_and_compare(job, Path(data), scoring, progress)
    refuse_unused("a teacher runs on TensorFlow; leave out --backend jax", teacher=teacher)
    refuse_unused(
        "--backend jax only trains; score its file with `evaluate`",
        evaluation=evaluation,
        limit=limit != catalog.DEFAULT_SCORED,
        target=target != catalog.DEFAULT_TARGET,
        workers=workers,
        scheduler=scheduler,
    )
    return harden_only(job, Path(data), progress)


def _masks_for(against: str, eps: str | float, patch: int | None, grid: int | None) -> Masks | None:
    if against != "patch":
        refuse_unused(
            "it goes with --against patch", patch=patch is not None, grid=grid is not None
        )
        return None
    refuse_unused(
        "a sticker may have any content", eps=parse_eps(eps) != AttackSettings().eps_levels
    )
    if patch is None:
        raise InputError("--against patch needs the sticker's side in pixels, such as --patch 5")
    require_between("patch", patch, FRAME_SIDES.stop)
    if grid is not None and not 2 <= grid <= LARGEST_GRID:
        raise InputError(f"--grid must be from 2 to {LARGEST_GRID}, not {grid}")
    return Masks(patch, grid or DEFAULT_GRID)


def _require_backend(backend: str, classifier: AnyPath | None) -> None:
    require_known("backend", backend, catalog.BACKENDS)
    if not find_spec(backend):
        raise InputError(f"--backend {backend} needs that package: pip install {backend}")
    if backend == "jax" and classifier and Path(classifier).suffix.lower() != TFLITE:
        raise InputError("--backend jax trains a new network or a .tflite; convert yours to one")
    if (keras := sys.modules.get("keras")) and (loaded := keras.backend.backend()) != backend:
        raise InputError(f"Keras is already running on {loaded}; use {backend} in a new process")
