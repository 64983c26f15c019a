"""Counting right answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edgedefense.attack_settings import AttackSettings
from edgedefense.datasets import Sample
from edgedefense.evaluation.pipelines import Pipeline
from edgedefense.evaluation.threats import attacked, predict
from edgedefense.images import read_frame
from edgedefense.intervals import wilson_interval
from edgedefense.parallel import Spread
from edgedefense.progress import Progress

WORST_CASE = "worst-case"
_FAILURES_KEPT = 12  # for each pipeline


class Case(NamedTuple):
    pipeline: int
    threat: str
    attack: str


class Failure(NamedTuple):
    pipeline: Pipeline
    threat: str
    attack: str
    sample: Sample
    predicted: int


@dataclass
class Scores:
    rows: list[dict[str, Any]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)  # the first few, one an image


@dataclass(frozen=True)
class Trial:
    """What each image goes through."""

    pipelines: Sequence[Pipeline]
    attacks: dict[str, list[str]]  # by threat
    settings: AttackSettings

    def score(self, samples: Sequence[Sample], spread: Spread, progress: Progress) -> Scores:
        """One row for each pipeline, threat and attack, with the clean row and the worst case."""
        counts, task = Counter[Case](), f"{self.pipelines[0].classifier.name}: scoring"
        failures: list[list[Failure]] = [[] for _ in self.pipelines]
        progress(task, 0, len(samples))
        answers = zip(samples, spread(self.predictions, samples), strict=True)
        for done, (sample, predicted) in enumerate(answers, 1):
            right = {case for case, answer in predicted.items() if answer == sample.label}
            counts.update(right | self._survivals(right))
            for index, kept in enumerate(failures):
                wrong = [c for c in predicted if c.pipeline == index and c not in right]
                if wrong and len(kept) < _FAILURES_KEPT:
                    _, threat, attack = case = wrong[0]
                    kept.append(
                        Failure(self.pipelines[index], threat, attack, sample, predicted[case])
                    )
            progress(task, done, len(samples))
        rows = list(self._rows(counts, len(samples)))
        return Scores(rows, [failure for kept in failures for failure in kept])

    def predictions(self, sample: Sample) -> dict[Case, int]:
        sizes, predicted = {pipeline.frame_size for pipeline in self.pipelines}, {}
        frames = {size: read_frame(sample.path, *size) for size in sizes}
        for threat, names in self.attacks.items():
            for name in ("none", *names):
                for index, pipeline in enumerate(self.pipelines):
                    clean = frames[pipeline.frame_size]
                    frame = attacked(pipeline, threat, name, self.settings, clean, sample.label)
                    predicted[Case(index, threat, name)] = predict(pipeline, frame)
        return predicted

    def _survivals(self, right: set[Case]) -> set[Case]:
        return {
            Case(index, threat, WORST_CASE)
            for index in range(len(self.pipelines))
            for threat, names in self.attacks.items()
            if all((index, threat, name) in right for name in names)
        }

    def _rows(self, counts: Counter[Case], images: int) -> Iterator[dict[str, Any]]:
        for index, pipeline in enumerate(self.pipelines):
            for threat, names in self.attacks.items():
                for name in ("none", *names, WORST_CASE) if names else ("none",):
                    correct = counts[Case(index, threat, name)]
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
