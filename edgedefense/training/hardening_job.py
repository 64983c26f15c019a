"""What `harden` is asked to train, checked before any photo is read."""

from dataclasses import dataclass
from pathlib import Path

from edgedefense.data.class_names import read_class_names
from edgedefense.data.datasets import labels_in
from edgedefense.data.labels import Classes, classes_for
from edgedefense.errors import InputError, require_between
from edgedefense.specs.classifier import Classifier, read_card
from edgedefense.specs.masks import Masks
from edgedefense.specs.weights_file import TrainingRecord
from edgedefense.support.files import AnyPath, Output
from edgedefense.support.sizes import Size


@dataclass(frozen=True)
class HardeningRecipe:
    """What is None follows from the data and the classifier."""

    eps_levels: int = 8
    epochs: float | None = None
    minutes: float | None = None
    batch: int | None = None
    rate: float | None = None
    attack_steps: int | None = None
    flips: bool = False
    width: int | None = None
    seed: int = 0
    masks: Masks | None = None  # to train under them, in place of changes to the pixels
    erase: bool = False
    average: bool = False

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise InputError("--epochs and --minutes both set the length of the run; pass only one")
        if not self.eps_levels:
            raise InputError("--eps 0 leaves nothing to harden against; try 8/255")
        most = {"epochs": 10**5, "minutes": 10**5, "batch": 4096, "rate": 10**3}
        for name, bound in (most | {"attack_steps": 100, "width": 256}).items():
            require_between(name.replace("_", "-"), getattr(self, name), bound)

    @property
    def threat(self) -> TrainingRecord:
        if self.masks:
            return TrainingRecord(against="patch", patch=self.masks.patch, grid=self.masks.grid)
        return TrainingRecord(against="pixels", eps=f"{self.eps_levels}/255")


@dataclass(frozen=True)
class HardeningJob:
    classifier: Classifier | None  # None for a new network
    class_names: tuple[str, ...]
    frame_size: Size
    recipe: HardeningRecipe
    output: Output  # the checkpoint is kept beside it
    teacher: Classifier | None = None

    def __post_init__(self) -> None:
        if self.teacher and self.teacher.class_names != self.class_names:
            raise InputError(
                f"the teacher {self.teacher.name} must have the classes that are learned, in the "
                f"same order ({', '.join(self.class_names[:3])} and so on); name them with --labels"
            )
        if self.teacher and self.teacher.channels != self.frame_shape[2]:
            raise InputError("the teacher and the classifier must both take RGB, or both gray")

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return (*self.frame_size, self.classifier.channels if self.classifier else 3)

    @property
    def seen_by_teacher(self) -> list[str]:
        card = read_card(self.teacher.path) if self.teacher else None
        return card.training["seen"] if card else []

    @property
    def keeps_classes(self) -> bool:
        return self.classifier is not None and self.classifier.class_names == self.class_names

    @property
    def continued(self) -> TrainingRecord:
        """How the classifier was hardened for these classes and this threat, if it was."""
        earlier = self.classifier.hardening if self.classifier and self.keeps_classes else {}
        return earlier if self.recipe.threat.items() <= earlier.items() else {}


def classes_to_learn(
    data: Path, classifier: Classifier | None, labels: AnyPath | None
) -> tuple[str, ...]:
    """The classifier's, if most of them are the data's: then any other label is a slip."""
    written = labels_in(data)
    if classifier is None:
        return read_class_names(labels) if labels else classes_for(written)
    names, own = classifier.class_names, classes_for(written)
    shared = {*map(Classes(names).find, written)} - {None}
    return names if len(shared) > max(len(names), len(own)) / 2 else own
