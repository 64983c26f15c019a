"""Choosing the images to score, and counting right answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from edgedefense.attack_settings import AttackSettings
from edgedefense.datasets import Dataset, Sample
from edgedefense.defense import FRAME_SIZE, load_defense
from edgedefense.errors import InputError
from edgedefense.evaluation.cache import Cache
from edgedefense.evaluation.pipelines import Classifier, Pipeline
from edgedefense.evaluation.threats import Attacker
from edgedefense.files import digest_of
from edgedefense.images import Pixels, pixels_sha256, read_frame
from edgedefense.intervals import wilson_interval
from edgedefense.parallel import in_parallel
from edgedefense.progress import Progress

WORST_CASE = "worst-case"
_LABEL_SAMPLE = 50
_FEWEST_TO_SHOW_A_SHIFT = 3
_ALMOST_NOTHING = 0.1


@dataclass(frozen=True)
class Selection:
    samples: list[Sample]
    examined: int
    sha256: str  # of the examined images' pixels and labels, in any order


class Scorer:
    def __init__(self, settings: AttackSettings, progress: Progress) -> None:
        self._cache, self._progress = Cache(), progress
        self.attacker = Attacker(settings, self._cache)

    def predict(self, pipeline: Pipeline, frame: Pixels) -> int:
        """Of equal logits the first wins, as in the firmware."""
        key = [pipeline.identity, pixels_sha256(frame)]
        return int(self._cache.get(key, lambda: b"%d" % pipeline.logits(frame).argmax()))

    def select(
        self,
        data: Dataset,
        classifier: Classifier,
        *,
        limit: int | None,
        all_images: bool,
        calibrated_on: frozenset[str] = frozenset(),
    ) -> Selection:
        """Reads every image that will be scored, so that bad data is found before any attack."""
        bare = Pipeline(classifier, load_defense("none"))
        keep_all = all_images or data.attack_record is not None

        def examine(sample: Sample) -> tuple[Sample, str, int]:
            frame = read_frame(sample.path, *FRAME_SIZE)
            return sample, pixels_sha256(frame), self.predict(bare, frame) - sample.label

        wanted = min(limit or len(data.samples), len(data.samples))
        kept, examined, offsets = list[Sample](), list[tuple[str, int]](), Counter[int]()
        for sample, image_id, offset in in_parallel(examine, data.samples):
            offsets[offset] += 1
            if len(kept) < wanted:
                if image_id in calibrated_on:
                    raise InputError(
                        f"the build was calibrated on {sample.path}, so its score would flatter "
                        "it; build with another --calibration"
                    )
                examined.append((image_id, sample.label))
                kept += [sample] * (keep_all or offset == 0)
            self._progress(f"{classifier.name}: reading images", len(kept), wanted)
            if offsets.total() == min(_LABEL_SAMPLE, len(data.samples)):
                _check_labels(data, classifier.name, offsets, keep_all)
            if len(kept) == wanted and offsets.total() >= _LABEL_SAMPLE:
                break
        _check_labels(data, classifier.name, offsets, keep_all)
        return Selection(kept, len(examined), digest_of(sorted(examined)))

    def score(
        self,
        pipelines: Sequence[Pipeline],
        attacks: dict[str, list[str]],
        samples: Sequence[Sample],
    ) -> list[dict[str, Any]]:
        """One row for each pipeline, threat and attack, with the clean row and the worst case."""

        def right_answers(sample: Sample) -> list[tuple[int, str, str]]:
            clean, right = read_frame(sample.path, *FRAME_SIZE), []
            for threat, names in attacks.items():
                for name in ("none", *names):
                    for index, pipeline in enumerate(pipelines):
                        frame = clean
                        if name != "none":
                            frame = self.attacker.attack(
                                pipeline, threat, name, clean, sample.label
                            )
                        if self.predict(pipeline, frame) == sample.label:
                            right.append((index, threat, name))
                right += [
                    (index, threat, WORST_CASE)
                    for index in range(len(pipelines))
                    if all((index, threat, name) in right for name in names)
                ]
            return right

        counts, task = Counter[tuple[int, str, str]](), f"{pipelines[0].classifier.name}: scoring"
        self._progress(task, 0, len(samples))
        for done, right in enumerate(in_parallel(right_answers, samples), 1):
            counts.update(right)
            self._progress(task, done, len(samples))
        return list(_rows(pipelines, attacks, counts, len(samples)))


def _rows(
    pipelines: Sequence[Pipeline],
    attacks: dict[str, list[str]],
    counts: Counter[tuple[int, str, str]],
    images: int,
) -> Iterator[dict[str, Any]]:
    for index, pipeline in enumerate(pipelines):
        for threat, names in attacks.items():
            for name in ("none", *names, WORST_CASE) if names else ("none",):
                correct = counts[index, threat, name]
                yield {
                    "classifier": pipeline.classifier.name,
                    "defense": pipeline.defense.name,
                    "precision": pipeline.precision,
                    "threat": threat,
                    "attack": name,
                    "images": images,
                    "correct": correct,
                    "accuracy": round(100 * correct / images, 2),
                    "ci95": wilson_interval(correct, images),
                }


def _check_labels(data: Dataset, classifier: str, offsets: Counter[int], keep_all: bool) -> None:
    """`offsets` counts prediction less label."""
    seen = offsets.total()
    for shift, cure in ((-1, "subtract 1 from"), (1, "add 1 to")):
        fits = offsets[shift]
        if fits > seen / 2 and fits >= _FEWEST_TO_SHOW_A_SHIFT and data.attack_record is None:
            raise InputError(
                f"the labels in {data.labelled_by} are shifted by one: {classifier} gets "
                f"{offsets[0]} of the first {seen} images right, but {fits} if you {cure} each. "
                "Labels run from 0 to 999, with no background class"
            )
    if not keep_all and offsets[0] < _ALMOST_NOTHING * seen:
        raise InputError(
            f"{classifier} gets only {offsets[0]} of the first {seen} images right, and only those "
            f"would be scored. Check the labels in {data.labelled_by} or, if the images are "
            "already attacked, pass --all-images"
        )
