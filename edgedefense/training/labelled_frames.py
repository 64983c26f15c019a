"""Labelled photos as frames: those to train on, and those that are held aside."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from edgedefense.data.datasets import Dataset, Sample
from edgedefense.data.image_listing import left_out
from edgedefense.data.images import Pixels, frame_fingerprint, read_frame
from edgedefense.errors import InputError
from edgedefense.support.files import digest_of
from edgedefense.support.parallel import in_parallel
from edgedefense.support.progress import Progress
from edgedefense.training.photo_store import mapped

FEWEST_IN_A_CLASS = 10
_HELD_ASIDE_SHARE, _HELD_ASIDE_IN_ALL = 0.1, 1000
_SHIFT_SHARE, _ERASED_SHARES = 1 / 16, (0.2, 0.5)  # of a side
_READ_TOGETHER = 32
Shape = tuple[int, int, int]


class LabelledFrames:
    """Frames are known by number, and copies count once. They stay on disk until they are drawn."""

    def __init__(
        self, data: Dataset, class_names: Sequence[str], shape: Shape, progress: Progress
    ) -> None:
        _require_enough(data, data.samples, class_names)
        self.seen, copies = dict[str, Sample](), []

        def frames() -> Iterator[Pixels]:
            for sample, frame in _read(sorted(data.samples, key=_name_order), shape, progress):
                if self.seen.setdefault(frame_fingerprint(frame), sample) is sample:
                    yield frame
                else:
                    copies.append(sample.path)

        self.shape, self.frames, samples = shape, mapped(frames()), list(self.seen.values())
        _require_enough(data, samples, class_names)
        self.labels = np.array([sample.label for sample in samples], np.int32)
        self.sha256 = digest_of([list(self.seen), self.labels.tolist()])
        self.held_aside = _held_aside(samples, self.labels)
        self.to_train_on = np.setdiff1d(np.arange(len(samples)), self.held_aside)
        self.held_aside_data = replace(data, samples=[samples[n] for n in self.held_aside])
        self.notes = data.notes + left_out(data.folder.absolute(), copies, "copies of other images")

    def require_apart_from(self, evaluation: Dataset, progress: Progress) -> None:
        for sample, frame in _read(evaluation.samples, self.shape, progress):
            if twin := self.seen.get(frame_fingerprint(frame)):
                raise InputError(
                    f"{twin.path} is the evaluation image {sample.path}, and training on it "
                    "would flatter the score; keep the two folders apart"
                )

    def stacked(self, numbers: np.ndarray) -> Pixels:
        return np.stack([self.frames[number] for number in numbers])

    def varied(
        self, numbers: np.ndarray, random: np.random.Generator, *, flips: bool, erase: bool = False
    ) -> Pixels:
        """Each is shifted a little. `flips` mirrors half, and `erase` covers a box in half."""
        (height, width, _), frames = self.shape, self.stacked(numbers)
        down, across = (round(side * _SHIFT_SHARE) for side in (height, width))
        padded = np.pad(frames, [(0, 0), (down, down), (across, across), (0, 0)], "reflect")
        choices = random.integers([2 * down + 1, 2 * across + 1, 1 + flips], size=(len(frames), 3))
        for number, (top, left, is_mirrored) in enumerate(choices.tolist()):
            window = padded[number, top : top + height, left : left + width]
            frames[number] = window[:, ::-1] if is_mirrored else window
        for frame in frames[: erase * len(frames) // 2]:
            _cover_a_box(frame, random)
        return frames


def _cover_a_box(frame: Pixels, random: np.random.Generator) -> None:
    """Random erasing (Zhong et al., arXiv 1708.04896), with one colour."""
    rows, columns = sides = (random.uniform(*_ERASED_SHARES, 2) * frame.shape[:2]).astype(int)
    top, left = random.integers(frame.shape[:2] - sides, endpoint=True)
    frame[top : top + rows, left : left + columns] = random.integers(256, size=frame.shape[2])


def _read(
    samples: list[Sample], shape: Shape, progress: Progress
) -> Iterator[tuple[Sample, Pixels]]:
    groups = (samples[n : n + _READ_TOGETHER] for n in range(0, len(samples), _READ_TOGETHER))
    read = in_parallel(lambda group: [read_frame(each.path, *shape) for each in group], groups)
    for done, pair in enumerate(zip(samples, chain.from_iterable(read), strict=True), 1):
        progress("reading photos", done, len(samples))
        yield pair


def _require_enough(data: Dataset, samples: list[Sample], names: Sequence[str]) -> None:
    if len(names) < 2:
        raise InputError(f"{data.folder} has only the class {names[0]!r}; it takes at least two")
    counts = np.bincount([sample.label for sample in samples], minlength=len(names))
    scarce = np.flatnonzero(counts < FEWEST_IN_A_CLASS).tolist()
    if few := [f"{names[n]!r} has {counts[n]}" for n in scarce]:
        raise InputError(
            f"{data.folder} has too few different images in {len(few)} of {len(names)} classes: "
            f"{', '.join(few[:5])}. Each takes at least {FEWEST_IN_A_CLASS}, and better hundreds"
        )


def _name_order(sample: Sample) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(sample.path))


def _held_aside(samples: list[Sample], labels: np.ndarray) -> np.ndarray:
    """The last of each class by name, because neighbours are often near copies of each other.

    Names that differ only in a last number are one series, which is kept whole if it is short.
    """
    share, chosen = min(_HELD_ASIDE_SHARE, _HELD_ASIDE_IN_ALL / len(samples)), []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        series = [str(samples[n].path.with_suffix("")).rstrip("0123456789") for n in members]
        first = len(members) - max(round(share * len(members)), 1)
        start_of_series = series.index(series[first])
        chosen += [*members[start_of_series if start_of_series > 0.75 * len(members) else first :]]
    return np.array(chosen)
