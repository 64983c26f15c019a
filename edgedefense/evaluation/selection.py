"""Choosing the images to score."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from edgedefense.classifier_source import ClassifierSource
from edgedefense.datasets import Dataset, Sample
from edgedefense.errors import InputError
from edgedefense.evaluation.pipelines import Pipeline
from edgedefense.evaluation.threats import predict
from edgedefense.files import digest_of
from edgedefense.images import frame_and_fingerprint, pixels_sha256
from edgedefense.parallel import Spread
from edgedefense.progress import Progress

_LABEL_SAMPLE = 50
_FEWEST_TO_SHOW_A_SHIFT = 3
_ALMOST_NOTHING = 0.1


@dataclass(frozen=True)
class Selection:
    samples: list[Sample]
    examined: int
    sha256: str  # of the examined images' pixels and labels, in any order


def select(
    data: Dataset,
    bare: Pipeline,
    *,
    limit: int | None,
    all_images: bool,
    seen_before: Mapping[str, str],
    spread: Spread,
    progress: Progress,
) -> Selection:
    """Reads every image that will be scored, so that bad data is found before any attack.

    `seen_before` says, by a photo's fingerprint, what was trained or calibrated on it.
    """
    keep_all, classifier = all_images or data.attack_record is not None, bare.classifier
    wanted = min(limit or len(data.samples), len(data.samples))
    kept, examined, offsets = list[Sample](), list[tuple[str, int]](), Counter[int]()
    answers = spread(partial(_examine, bare), data.samples)
    for sample, (photo_id, frame_id, offset) in zip(data.samples, answers, strict=True):
        offsets[offset] += 1
        if len(kept) < wanted:
            if use := seen_before.get(photo_id):
                raise InputError(
                    f"{use} on {sample.path}, so its score would flatter it; score other images"
                )
            examined.append((frame_id, sample.label))
            kept += [sample] * (keep_all or offset == 0)
        progress(f"{classifier.name}: reading images", len(kept), wanted)
        if offsets.total() == min(_LABEL_SAMPLE, len(data.samples)):
            _check_labels(data, classifier, offsets, keep_all)
        if len(kept) == wanted and offsets.total() >= _LABEL_SAMPLE:
            break
    _check_labels(data, classifier, offsets, keep_all)
    return Selection(kept, len(examined), digest_of(sorted(examined)))


def _examine(bare: Pipeline, sample: Sample) -> tuple[str, str, int]:
    frame, photo_id = frame_and_fingerprint(sample.path, bare.frame_size)
    return photo_id, pixels_sha256(frame), predict(bare, frame) - sample.label


def _check_labels(
    data: Dataset, classifier: ClassifierSource, offsets: Counter[int], keep_all: bool
) -> None:
    """`offsets` counts prediction less label."""
    seen, name, last = offsets.total(), classifier.name, len(classifier.class_names) - 1
    for shift, cure in ((-1, "subtract 1 from"), (1, "add 1 to")):
        fits = offsets[shift]
        if fits > seen / 2 and fits >= _FEWEST_TO_SHOW_A_SHIFT and data.attack_record is None:
            raise InputError(
                f"the labels in {data.labelled_by} are shifted by one: {name} gets "
                f"{offsets[0]} of the first {seen} images right, but {fits} if you {cure} each. "
                f"Labels run from 0 to {last}, with no background class"
            )
    if not keep_all and offsets[0] < _ALMOST_NOTHING * seen:
        raise InputError(
            f"{name} gets only {offsets[0]} of the first {seen} images right, and only those "
            f"would be scored. Check the labels in {data.labelled_by} or, if the images are "
            "already attacked, pass --all-images"
        )
