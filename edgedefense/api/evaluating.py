"""`edgedefense evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgedefense.api.inputs import check_limit, classifiers_for, distinct_defenses
from edgedefense.api.latency import report_latency
from edgedefense.attack_settings import AttackSettings, pair_up
from edgedefense.build_folder import Build, open_build
from edgedefense.catalog import DEFAULT_DEFENSE, ENGINES
from edgedefense.datasets import open_dataset
from edgedefense.errors import InputError, require_known
from edgedefense.evaluation import baseline as baselines
from edgedefense.files import AnyPath
from edgedefense.host_tuning import one_image_to_a_core
from edgedefense.progress import Progress, no_progress


def evaluate(
    data: AnyPath,
    *,
    defenses: Sequence[AnyPath] = (),
    attacks: Sequence[str] = (),
    threats: Sequence[str] = (),
    classifiers: Sequence[str] = (),
    classifier_weights: AnyPath | None = None,
    build: AnyPath | None = None,
    engine: str = "quick",
    eps: str | float = "8/255",
    steps: int = 10,
    queries: int = 1000,
    seed: int = 0,
    limit: int | None = None,
    all_images: bool = False,
    baseline: AnyPath | None = None,
    save_baseline: AnyPath | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Accuracy under attack. With `baseline`, the result's "regressions" lists what got worse."""
    strength = AttackSettings.checked(eps, steps, queries, seed)
    require_known("engine", engine, ENGINES)
    check_limit(limit)
    dataset = open_dataset(Path(data))
    plan = pair_up(attacks, threats)
    if record := dataset.attack_record:
        if set(attacks) - {"none"}:
            raise InputError(f"{data} is already attacked, and eps would add up; use --attack none")
        plan = {record["threat"]: []}
    opened = open_build(Path(build)) if build else None
    stages = distinct_defenses(defenses or (() if opened else ("none", DEFAULT_DEFENSE)))
    weights = classifiers_for(classifiers, classifier_weights, opened, has_defenses=bool(stages))
    result: dict[str, Any] = {
        "settings": {
            **strength.as_typed(),
            "attacks": {threat: sorted(names) for threat, names in plan.items()},
            "classifiers": sorted(weights),
            "defenses": sorted(defense.name for defense in stages),
            "build": opened and f"{opened.defense.name} on {opened.target.name}, {engine} engine",
            "limit": limit,
            "all_images": all_images,
        },
        "already_attacked": record,
        "data": {},
        "build": report_latency([build])["builds"][0] if build else None,
        "results": [],
    }
    gate = baselines.load_baseline(Path(baseline)) if baseline else None
    if gate:
        gate.require_same("settings", result["settings"])
        gate.require_measured(result["build"] or {})
    if save_baseline and Path(save_baseline).exists():
        baselines.load_baseline(Path(save_baseline))  # only a baseline may be replaced

    one_image_to_a_core()
    from edgedefense.evaluation.pipelines import Classifier, Int8Pipeline, Pipeline
    from edgedefense.evaluation.scoring import Scorer

    scorer, work = Scorer(strength, progress), []
    for name, path in weights.items():
        classifier = Classifier(name, path)
        pipelines = [Pipeline(classifier, defense) for defense in stages]
        if opened and opened.manifest["classifier"]["name"] == name:
            pipelines.append(Int8Pipeline(classifier, opened, engine))
        chosen = scorer.select(
            dataset,
            classifier,
            limit=limit,
            all_images=all_images,
            calibrated_on=_calibrated_on(opened),
        )
        result["data"][name] = {"examined": chosen.examined, "sha256": chosen.sha256}
        work.append((pipelines, chosen.samples))
    if gate:
        gate.require_same("data", result["data"])
    for pipelines, samples in work:
        result["results"] += scorer.score(pipelines, plan, samples)

    result["regressions"] = gate.regressions(result) if gate else None
    if save_baseline and not result["regressions"]:
        baselines.save_baseline(Path(save_baseline), result)
    return result


def _calibrated_on(build: Build | None) -> frozenset[str]:
    return frozenset(build.manifest["calibration"]["frames_sha256"] if build else ())
