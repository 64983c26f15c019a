"""`edgedefense attack` and `edgedefense defend`, which write folders of images."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edgedefense.api.inputs import check_limit, classifiers_for, distinct_defenses
from edgedefense.attack_settings import AttackSettings, pair_up
from edgedefense.build_folder import open_build
from edgedefense.catalog import ATTACKS, DEFAULT_DEFENSE
from edgedefense.datasets import ATTACK_RECORD, ATTACK_RECORD_VERSION, LABELS, open_dataset
from edgedefense.defense import FRAME_SIZE
from edgedefense.errors import InputError, require_known
from edgedefense.files import AnyPath
from edgedefense.host_tuning import one_image_to_a_core
from edgedefense.images import Pixels, encode_png, list_images, read_frame, to_pixels
from edgedefense.parallel import in_parallel
from edgedefense.progress import Progress, no_progress


def attack(
    data: AnyPath,
    output: AnyPath,
    *,
    attack: str = "pgd",
    threat: str | None = None,
    defense: AnyPath | None = None,
    build: AnyPath | None = None,
    classifier: str | None = None,
    classifier_weights: AnyPath | None = None,
    eps: str | float = "8/255",
    steps: int = 10,
    queries: int = 1000,
    seed: int = 0,
    limit: int | None = None,
    all_images: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write attacked frames as a data folder: PNG files, labels.csv and attack.json."""
    strength = AttackSettings.checked(eps, steps, queries, seed)
    require_known("attack", attack, ATTACKS)
    (threat,) = pair_up([attack], [threat] if threat else [])
    check_limit(limit)
    if build and defense:
        raise InputError("a build has its own defense; pass --build or --defense, not both")
    dataset = open_dataset(Path(data))
    if dataset.attack_record:
        raise InputError(f"{data} is already attacked, and eps would add up; use the clean images")
    opened = open_build(Path(build)) if build else None
    (stages,) = [opened.defense] if opened else distinct_defenses([defense or DEFAULT_DEFENSE])
    named = [classifier] if classifier else []
    ((name, weights),) = classifiers_for(
        named, classifier_weights, opened, has_defenses=False
    ).items()

    with _new_folder(Path(output)) as staged:
        one_image_to_a_core()
        from edgedefense.evaluation.pipelines import Classifier, Int8Pipeline, Pipeline
        from edgedefense.evaluation.scoring import Scorer

        model, scorer = Classifier(name, weights), Scorer(strength, progress)
        pipeline = Int8Pipeline(model, opened, "quick") if opened else Pipeline(model, stages)
        chosen = scorer.select(dataset, model, limit=limit, all_images=all_images)
        labels = {sample.path: sample.label for sample in chosen.samples}

        def attacked(path: Path) -> Pixels:
            frame = read_frame(path, *FRAME_SIZE)
            return scorer.attacker.attack(pipeline, threat, attack, frame, labels[path])

        names = _write_images(list(labels), attacked, staged, progress)
        table = io.StringIO()
        csv.writer(table).writerows(
            [("filename", "label"), *zip(names, labels.values(), strict=True)]
        )
        (staged / LABELS).write_bytes(table.getvalue().encode())
        settings = {
            "attack": attack,
            "threat": threat,
            **strength.as_typed(),
            "classifier": name,
            "defense": None if threat == "gray-box" else stages.name,
            "all_images": all_images,
        }
        record = {"version": ATTACK_RECORD_VERSION, "settings": settings}
        (staged / ATTACK_RECORD).write_text(f"{json.dumps(record, indent=2)}\n")
    return {"folder": str(output), "images": len(names), "settings": settings}


def defend(
    images: Sequence[AnyPath],
    output: AnyPath,
    *,
    defense: AnyPath = DEFAULT_DEFENSE,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write what the classifier would see of each photo, or folder of photos, as a PNG file."""
    (stages,) = distinct_defenses([defense])
    paths = [
        p for each in map(Path, images) for p in (list_images(each) if each.is_dir() else [each])
    ]
    with _new_folder(Path(output)) as staged:
        one_image_to_a_core()
        from edgedefense.networks.pipeline import FloatDefense

        defended = FloatDefense(stages)
        names = _write_images(
            paths,
            lambda path: to_pixels(defended(read_frame(path, *FRAME_SIZE))[0].numpy()),
            staged,
            progress,
        )
    files = [
        {"file": str(a), "defended": str(Path(output) / b)}
        for a, b in zip(paths, names, strict=True)
    ]
    return {"folder": str(output), "defense": stages.name, "images": files}


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """The folder appears only once it is whole."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty; choose a new folder for -o")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as name:
        staged = Path(name) / "new"
        staged.mkdir()
        yield staged
        staged.replace(folder)


def _write_images(
    paths: list[Path], make: Callable[[Path], Pixels], folder: Path, progress: Progress
) -> list[str]:
    names, taken = [], set[str]()
    for path in paths:
        # A spreadsheet that opens labels.csv would take a leading = + - or @ for a formula.
        stem = name = path.stem.lstrip("=+-@. \t").encode(errors="replace").decode() or "image"
        copies = 1
        while name.casefold() in taken:
            copies += 1
            name = f"{stem}-{copies}"
        taken.add(name.casefold())
        names.append(f"{name}.png")
    encoded = in_parallel(lambda path: encode_png(make(path)), paths)
    for done, (name, content) in enumerate(zip(names, encoded, strict=True), 1):
        (folder / name).write_bytes(content)
        progress("writing images", done, len(paths))
    return names
