"""From the classifier options that a user typed to a checked ClassifierSource."""

import json
from dataclasses import dataclass
from pathlib import Path

from edgedefense.cache import Cache
from edgedefense.catalog import CLASSIFIERS, OPTIMISED_CLASSIFIERS
from edgedefense.class_names import imagenet_names, read_class_names
from edgedefense.classifier_source import (
    KERAS,
    TFLITE,
    ClassifierSource,
    check_model_file,
    parse_input_range,
    read_card,
    source_from,
)
from edgedefense.errors import InputError, require_known
from edgedefense.files import AnyPath, optional_path, sha256_of
from edgedefense.hub import classifier_weights_path
from edgedefense.locations import MODELS
from edgedefense.sizes import Size

InputRange = str | tuple[float, float]


@dataclass(frozen=True)
class ClassifierOptions:
    weights: AnyPath | None = None
    labels: AnyPath | None = None
    input_range: InputRange | None = None

    def require_used_by(self, sources: list[ClassifierSource]) -> None:
        if (self.labels or self.input_range) and all(source.is_from_hub for source in sources):
            raise InputError("--labels and --input-range describe a --classifier FILE; name one")


def one_classifier(name: AnyPath, options: ClassifierOptions) -> ClassifierSource:
    source = choose_classifier(name, options)
    options.require_used_by([source])
    return source


def choose_classifier(name: AnyPath, options: ClassifierOptions) -> ClassifierSource:
    name, path = str(name), Path(name)
    if name in CLASSIFIERS:
        path = classifier_weights_path(name, optional_path(options.weights)).absolute()
        return ClassifierSource(name, path, sha256_of(path), imagenet_names())
    if name in OPTIMISED_CLASSIFIERS:
        return _from_file(name, MODELS / f"{name}{KERAS}", ClassifierOptions())
    if path.suffix.lower() not in (KERAS, TFLITE):
        if path.exists():
            raise InputError(
                f"{path} is neither {KERAS} nor {TFLITE}, and other formats can run code as they "
                f"load; save it with model.save('NAME{KERAS}')"
            )
        known = [*CLASSIFIERS, *OPTIMISED_CLASSIFIERS, f"FILE{KERAS}", f"FILE{TFLITE}"]
        require_known("classifier", name, known)
    return _from_file(path.name, path, options)


def _from_file(name: str, path: Path, options: ClassifierOptions) -> ClassifierSource:
    check_model_file(path)
    card = read_card(path) if path.suffix.lower() == KERAS else None
    stored = source_from(card["classifier"], path) if card else None
    names = stored.class_names if stored else None
    names = read_class_names(options.labels) if options.labels else names
    input_range = options.input_range and parse_input_range(options.input_range)
    if not (input_range := stored.input_range if stored else input_range):
        raise InputError(
            f"say what {path} expects for black and white with --input-range: 0,255 or 0,1 or -1,1"
        )
    sha256 = sha256_of(path)
    size, classes = (stored.size, len(stored.class_names)) if stored else _shape(path, sha256)
    if names is None:
        names = tuple(map(str, range(classes)))
    if len(names) != classes:
        raise InputError(
            f"--labels {options.labels} has {len(names)} names, but {path} has {classes} classes; "
            "write one name a line, in the order of the model's outputs"
        )
    return ClassifierSource(name, path.absolute(), sha256, tuple(names), input_range, size)


def _shape(path: Path, sha256: str) -> tuple[Size | None, int]:
    """Cached, so that an unchanged rebuild does not wait for TensorFlow."""

    def inspect() -> bytes:
        from edgedefense.networks.user_models import keras_shape
        from edgedefense.toolchain.int8_classifier import tflite_shape

        shape_of = keras_shape if path.suffix.lower() == KERAS else tflite_shape
        return json.dumps(shape_of(path)).encode()

    size, classes = json.loads(Cache("stages").get(["shape", path.suffix, sha256], inspect))
    return size and (size[0], size[1]), classes
