"""Soft labels from another classifier (Chen et al., ICLR 2021, on robust overfitting)."""

import numpy as np
from scipy.special import softmax

from edgedefense.attacks.victim import Victim
from edgedefense.networks.classifiers import classifier_graph
from edgedefense.specs.classifier import Classifier
from edgedefense.support.parallel import in_parallel
from edgedefense.support.progress import Progress
from edgedefense.training.labelled_frames import LabelledFrames

_ASKED_TOGETHER = 256
_CONFIDENCE = 0.45  # of the way from a guess to certainty, on average


def soft_labels(teacher: Classifier, frames: LabelledFrames, progress: Progress) -> np.ndarray:
    asked, count, found = Victim(classifier_graph(teacher)), len(frames.labels), []
    groups = np.array_split(np.arange(count), -(-count // _ASKED_TOGETHER))
    for logits in in_parallel(lambda group: asked.scores(frames.stacked(group)), groups):
        found.append(logits)
        progress("asking the teacher", len(found), len(groups))
    return softened(np.concatenate(found))


def softened(logits: np.ndarray) -> np.ndarray:
    """The temperature is searched for, so that the scale of a teacher's logits does not matter."""
    guess, low, high = 1 / logits.shape[1], -20.0, 20.0
    for _ in range(30):
        shares = softmax(logits * 2 ** (middle := (low + high) / 2), axis=1)
        is_too_sure = shares.max(axis=1).mean() > guess + _CONFIDENCE * (1 - guess)
        low, high = (low, middle) if is_too_sure else (middle, high)
    return np.asarray(shares, np.float32)
