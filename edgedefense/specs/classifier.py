"""A classifier as a value: its file, and what it takes and gives."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec import Struct

from edgedefense.data.class_names import imagenet_names
from edgedefense.errors import InputError
from edgedefense.specs.catalog import (
    CLASSIFIERS,
    DEFAULT_DEFENSE,
    OPTIMISED_CLASSIFIERS,
    PUBLISHED_WEIGHTS,
)
from edgedefense.specs.input_range import Span
from edgedefense.specs.masks import Masks
from edgedefense.specs.weights_file import TrainingRecord
from edgedefense.support.files import digest_of
from edgedefense.support.sizes import Size
from edgedefense.support.stored import load_stored, parse_fields

KERAS, TFLITE, HDF5 = ".keras", ".tflite", (".h5", ".hdf5")
MOST_MODEL_BYTES = 1 << 30
# A member that `optimize` and `harden` add to a .keras archive, so that the file needs no options.
CARD = "edgedefense.json"


class Traits(Struct, frozen=True, omit_defaults=True):
    channels: int = 3
    is_int8: bool = False  # already, so that a build keeps its integers
    has_sigmoids: bool = False  # a probability for each class by itself, in place of a softmax
    # For each channel, applied after the input range.
    input_mean: tuple[float, ...] = (0.0,)
    input_std: tuple[float, ...] = (1.0,)


class ClassifierRecord(Struct, frozen=True):
    name: str
    weights_sha256: str
    identity: str
    input_range: Span
    size: Size | None
    class_names: tuple[str, ...] | None  # None for ImageNet's
    traits: Traits = Traits()

    def at(self, path: Path) -> "Classifier":
        names = self.class_names or imagenet_names()
        return Classifier(
            self.name,
            path.absolute(),
            self.weights_sha256,
            names,
            self.input_range,
            self.size,
            self.traits,
        )


class Card(Struct):
    classifier: ClassifierRecord
    training: TrainingRecord
    version: int = 2


@dataclass(frozen=True)
class Classifier:
    name: str
    path: Path
    sha256: str
    class_names: tuple[str, ...]
    input_range: tuple[float, float] = (0.0, 1.0)  # what it expects for black and for white
    size: Size | None = None  # None if it takes any
    traits: Traits = field(default_factory=Traits)

    @property
    def is_from_hub(self) -> bool:
        return self.name in CLASSIFIERS

    @property
    def is_published(self) -> bool:
        return self.sha256 in PUBLISHED_WEIGHTS

    @property
    def default_defense(self) -> str:
        """The shipped `fast` knows ImageNet's photos, and can wreck another classifier."""
        origin = card.classifier.name if (card := read_card(self.path)) else self.name
        if self.hardening:  # for frames that no network has changed
            return "masks" if self.trained_under else "none"
        return DEFAULT_DEFENSE if origin in (*CLASSIFIERS, *OPTIMISED_CLASSIFIERS) else "none"

    @property
    def hardening(self) -> TrainingRecord:
        """Empty unless `harden` wrote the file."""
        card = read_card(self.path)
        return card.training if card and "hardened_from" in card.training else {}

    @property
    def is_made_by_harden(self) -> bool:
        """Its layers too, and not only its weights."""
        return self.hardening.get("hardened_from", "") is None

    @property
    def trained_under(self) -> Masks | None:
        training = card.training if (card := read_card(self.path)) else TrainingRecord()
        return Masks(training["patch"], training["grid"]) if "patch" in training else None

    @property
    def is_int8(self) -> bool:
        return self.traits.is_int8

    @property
    def channels(self) -> int:
        return self.traits.channels

    @property
    def black_and_white(self) -> np.ndarray:
        """What the model itself is given for each, by channel."""
        ends = (
            np.array(self.input_range)[:, None] - self.traits.input_mean
        ) / self.traits.input_std
        return np.broadcast_to(ends, (2, self.channels))

    @property
    def identity(self) -> str:
        """Equal for classifiers that compute the same, whatever their names."""
        colours = [self.traits.input_mean, self.traits.input_std]
        given = [] if colours == [Traits().input_mean, Traits().input_std] else colours
        return (
            self.sha256 if self.is_from_hub else digest_of([self.sha256, self.input_range, *given])
        )

    def record(self) -> ClassifierRecord:
        names = None if self.class_names == imagenet_names() else self.class_names
        return ClassifierRecord(
            self.name, self.sha256, self.identity, self.input_range, self.size, names, self.traits
        )


def read_card(path: Path) -> Card | None:
    """None unless `optimize` or `harden` wrote the file."""
    if path.suffix.lower() != KERAS or not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_MODEL_BYTES:
                raise InputError(f"{path} unpacks to over 1 GiB, which no Ethos-U55 could hold")
            text = archive.read(CARD) if CARD in archive.namelist() else None
    except (zipfile.BadZipFile, ValueError):
        raise InputError(
            f"{path} is damaged; save it again with model.save('NAME.keras')"
        ) from None
    return (
        load_stored(path, parse_fields(path, text), Card, lambda version_1: version_1)
        if text
        else None
    )
