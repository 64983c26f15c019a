"""`edgedefense attack` and `edgedefense defend`, which write folders of images."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from edgedefense.api.classifier_choice import ClassifierOptions, InputRange, one_classifier
from edgedefense.api.line_up import check_limit, distinct_defenses, line_up
from edgedefense.attack_settings import AttackSettings, pair_up
from edgedefense.build_folder import open_build
from edgedefense.catalog import ATTACKS, DEFAULT_CLASSIFIER, DEFAULT_DEFENSE
from edgedefense.datasets import ATTACK_RECORD, ATTACK_RECORD_VERSION, LABELS, Sample
from edgedefense.errors import InputError, require_known
from edgedefense.evaluation.cluster import check_cluster, spreading
from edgedefense.evaluation.pipelines import Pipeline, float_pipeline
from edgedefense.evaluation.threats import attacked
from edgedefense.files import AnyPath
from edgedefense.host_tuning import one_image_to_a_core
from edgedefense.images import encode_png, list_images, read_frame, to_pixels
from edgedefense.parallel import in_parallel
from edgedefense.progress import Progress, no_progress
from edgedefense.sizes import parse_frame_size
from edgedefense.staging import staging_beside


def attack(
    data: AnyPath,
    output: AnyPath,
    *,
    attack: str = "pgd",
    threat: str | None = None,
    defense: AnyPath | None = None,
    build: AnyPath | None = None,
    classifier: AnyPath | None = None,
    classifier_weights: AnyPath | None = None,
    labels: AnyPath | None = None,
    input_range: InputRange | None = None,
    frame_size: str | int | None = None,
    eps: str | float = "8/255",
    steps: int = 10,
    queries: int = 1000,
    seed: int = 0,
    limit: int | None = None,
    all_images: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write attacked frames as a data folder: PNG files, labels.csv and attack.json."""
    one_image_to_a_core()
    strength = AttackSettings.checked(eps, steps, queries, seed)
    require_known("attack", attack, ATTACKS)
    (threat,) = plan = pair_up([attack], [threat] if threat else [])
    check_limit(limit)
    check_cluster(workers, scheduler)
    if build and defense:
        raise InputError("a build has its own defense; pass --build or --defense, not both")
    (line,) = line_up(
        data,
        [classifier] if classifier else [],
        ClassifierOptions(classifier_weights, labels, input_range),
        [] if build else distinct_defenses([defense or DEFAULT_DEFENSE]),
        build=open_build(Path(build)) if build else None,
        frame_size=parse_frame_size(frame_size),
        progress=progress,
    )
    if line.data.attack_record:
        raise InputError(f"{data} is already attacked, and eps would add up; use the clean images")
    line.require_gradients_for(plan)
    (pipeline,) = line.pipelines
    settings = {
        "attack": attack,
        "threat": threat,
        **strength.as_typed(),
        "classifier": pipeline.classifier.name,
        "defense": None if threat == "gray-box" else pipeline.defense.name,
        "frame_size": list(pipeline.frame_size),
        "all_images": all_images,
    }
    with _new_folder(Path(output)) as staged, spreading(workers, scheduler) as spread:
        samples = line.select(limit, all_images, spread, progress).samples
        files = spread(partial(_attacked_png, pipeline, threat, attack, strength), samples)
        names = _write_images([sample.path for sample in samples], files, staged, progress)
        table, cells = io.StringIO(), (line.data.classes.as_cell(s.label) for s in samples)
        csv.writer(table).writerows([("filename", "label"), *zip(names, cells, strict=True)])
        (staged / LABELS).write_bytes(table.getvalue().encode())
        record = {"version": ATTACK_RECORD_VERSION, "settings": settings}
        (staged / ATTACK_RECORD).write_text(f"{json.dumps(record, indent=2)}\n")
    return {"folder": str(output), "images": len(names), "settings": settings}


def defend(
    images: Sequence[AnyPath],
    output: AnyPath,
    *,
    defense: AnyPath = DEFAULT_DEFENSE,
    frame_size: str | int | None = None,
    show: bool = False,
    attack: str = "pgd",
    threat: str = "gray-box",
    eps: str | float = "8/255",
    classifier: AnyPath | None = None,
    classifier_weights: AnyPath | None = None,
    labels: AnyPath | None = None,
    input_range: InputRange | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write what the classifier would see of each photo, or folder of photos, as a PNG file.

    With `show`, each file is instead a picture of the photo being attacked and then defended.
    """
    one_image_to_a_core()
    (stages,), size = distinct_defenses([defense]), parse_frame_size(frame_size)
    strength = AttackSettings.checked(eps, AttackSettings.steps, AttackSettings.queries, 0)
    pair_up([attack], [threat])
    paths = [
        p for each in map(Path, images) for p in (list_images(each) if each.is_dir() else [each])
    ]
    options = ClassifierOptions(classifier_weights, labels, input_range)
    source = (
        one_classifier(classifier or DEFAULT_CLASSIFIER, options) if show or classifier else None
    )
    size = stages.frame_size(source.size if source else None, size)
    frames = (read_frame(path, *size) for path in paths)
    with _new_folder(Path(output)) as staged:
        if show and source:
            from edgedefense.evaluation.walk_through import walk_through
            from edgedefense.reports.stage_picture import stage_picture

            follow = partial(
                walk_through, float_pipeline(source, stages, size), threat, attack, strength
            )
            caption = (
                f"{attack}, {threat}, eps {strength.as_typed()['eps']}; {source.name} in float"
            )
            files = (stage_picture(steps, caption) for steps in in_parallel(follow, frames))
        else:
            from edgedefense.networks.float_defense import FloatDefense

            defended = FloatDefense(stages)
            files = (
                png
                for png in in_parallel(
                    lambda path: encode_png(
                        to_pixels(defended(read_frame(path, *size))[0].numpy())
                    ),
                    paths,
                )
            )
        names = _write_images(paths, files, staged, progress)
    written = [
        {"file": str(a), "defended": str(Path(output) / b)}
        for a, b in zip(paths, names, strict=True)
    ]
    return {"folder": str(output), "defense": stages.name, "images": written}


def _attacked_png(
    pipeline: Pipeline, threat: str, attack: str, strength: AttackSettings, sample: Sample
) -> bytes:
    frame = read_frame(sample.path, *pipeline.frame_size)
    return encode_png(attacked(pipeline, threat, attack, strength, frame, sample.label))


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """The folder appears only once it is whole."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty; choose a new folder for -o")
    with staging_beside(folder := folder.resolve()) as staged:
        yield staged
        staged.replace(folder)


def _write_images(
    paths: list[Path], files: Iterable[bytes], folder: Path, progress: Progress
) -> list[str]:
    names, taken, copies = [], set[str](), dict[str, int]()
    for path in paths:
        # A spreadsheet that opens labels.csv would take a leading = + - or @ for a formula.
        printable = "".join(c if c.isprintable() and c not in "\\;" else "_" for c in path.stem)
        stem = name = printable.lstrip("=+-@. ") or "image"
        while name.casefold() in taken:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}-{copies[stem]}"
        taken.add(name.casefold())
        names.append(f"{name}.png")
    for done, (name, content) in enumerate(zip(names, files, strict=True), 1):
        (folder / name).write_bytes(content)
        progress("writing images", done, len(paths))
    return names
