"""`edgedefense reproduce`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgedefense.api.inputs import check_limit
from edgedefense.api.latency import report_latency
from edgedefense.attack_settings import AttackSettings, pair_up
from edgedefense.catalog import CLASSIFIERS, DEFAULT_CLASSIFIER, SR_NETWORKS
from edgedefense.datasets import Dataset, open_dataset
from edgedefense.defense import FRAME_SIZE, Defense, load_defense
from edgedefense.errors import InputError
from edgedefense.files import AnyPath, optional_path, write_atomically
from edgedefense.host_tuning import one_image_to_a_core
from edgedefense.images import list_images
from edgedefense.progress import Progress, no_progress
from edgedefense.reports.claims import LARGE_SR, TINY_SR, WITHOUT_JPEG, judge_claims
from edgedefense.reports.paper_tables import TITLE, as_markdown

_PSNR_PHOTOS = 14
_TIMED_SR = ("fsrcnn", "sesr-m5", "sesr-m3", "sesr-m2")


@dataclass(frozen=True)
class _Limits:
    small: int | None
    large: int  # for the rows that cost ten times more: EDSR, ResNet-50 and Inception-V3


def reproduce(
    data: AnyPath,
    output: AnyPath = "tables.md",
    *,
    sr_data: AnyPath | None = None,
    edsr_weights: AnyPath | None = None,
    quick: bool = False,
    limit: int | None = None,
    large_limit: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Make the paper's four tables, judge its claims, and write both as Markdown to `output`."""
    check_limit(limit)
    check_limit(large_limit)
    small, large = limit or (24 if quick else None), large_limit or (4 if quick else 100)
    limits = _Limits(small, min(large, small or large))
    path = Path(output)
    if path.exists() and (path.is_dir() or not path.read_bytes().startswith(TITLE.encode())):
        raise InputError(f"{path} exists and is not an earlier report; choose another file for -o")
    dataset = open_dataset(Path(data))
    if dataset.attack_record:
        raise InputError(f"{data} is already attacked; use the clean images")
    photos = (
        list_images(Path(sr_data)) if sr_data else [s.path for s in dataset.samples[:_PSNR_PHOTOS]]
    )
    defenses = {name: load_defense(f"paper:{name}") for name in SR_NETWORKS}
    defenses["edsr"] = replace(defenses["edsr"], weights=optional_path(edsr_weights))
    if not edsr_weights:
        del defenses["edsr"]
    for defense in defenses.values():
        defense.settings()

    one_image_to_a_core()
    strength = AttackSettings()
    result: dict[str, Any] = {
        "settings": {**strength.as_typed(), "psnr_data": Path(sr_data or data).resolve().name},
        **_robustness(dataset, defenses, strength, limits, progress),
        "networks": _networks(defenses, photos, progress),
        "latency": report_latency(defenses=[f"paper:{n}" for n in _TIMED_SR], progress=progress)[
            "builds"
        ],
    }
    result["claims"] = judge_claims(result)
    write_atomically(path, as_markdown(result).encode())
    return {"file": str(path), **result}


def _networks(
    defenses: dict[str, Defense], photos: list[Path], progress: Progress
) -> list[dict[str, Any]]:
    from edgedefense.networks.complexity import kernel_weights_and_macs
    from edgedefense.networks.super_resolution import load_sr, untrained_sr
    from edgedefense.training.psnr import mean_psnr

    rows = []
    for name in SR_NETWORKS:
        model = load_sr(name, defenses[name].weights) if name in defenses else untrained_sr(name)
        weights, macs = kernel_weights_and_macs(model, FRAME_SIZE)
        row: dict[str, Any] = {
            "network": name,
            "weights": weights,
            "macs": macs,
            "images": len(photos),
        }
        if name in defenses:
            row["psnr_y"], row["psnr_rgb"] = mean_psnr(model, photos, progress)
        else:
            row |= {
                "psnr_y": None,
                "psnr_rgb": None,
                "reason": "weights missing; pass --edsr-weights",
            }
        rows.append(row)
    return rows


def _robustness(
    dataset: Dataset,
    defenses: dict[str, Defense],
    strength: AttackSettings,
    limits: _Limits,
    progress: Progress,
) -> dict[str, list[dict[str, Any]]]:
    """Under `beside_edsr` are the tiny networks on just the images that EDSR was scored on."""
    from edgedefense.evaluation.pipelines import Classifier, Pipeline
    from edgedefense.evaluation.scoring import Scorer

    no_jpeg = replace(defenses["sesr-m2"], name=WITHOUT_JPEG, jpeg_quality=None)
    cheap = [load_defense("none"), *(d for n, d in defenses.items() if n not in LARGE_SR), no_jpeg]
    costly = [defense for name, defense in defenses.items() if name in LARGE_SR]
    scorer, attacks = Scorer(strength, progress), pair_up((), ())
    rows, beside_edsr = [], []
    for name in CLASSIFIERS:
        classifier, is_small = Classifier(name), name == DEFAULT_CLASSIFIER
        limit = limits.small if is_small else limits.large
        samples = scorer.select(dataset, classifier, limit=limit, all_images=False).samples
        # Bicubic is not in the paper, so only the classifier that is quick to score gets it.
        pipelines = [Pipeline(classifier, d) for d in cheap if is_small or d.network != "bicubic"]
        rows += scorer.score(pipelines, attacks, samples)
        few = samples[: limits.large]
        rows += scorer.score([Pipeline(classifier, defense) for defense in costly], attacks, few)
        tiny = [each for each in pipelines if each.defense.name.removeprefix("paper:") in TINY_SR]
        beside_edsr += scorer.score(tiny, attacks, few)
    return {"robustness": rows, "beside_edsr": beside_edsr}
