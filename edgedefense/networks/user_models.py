"""A user's Keras classifier, made to look like ours: RGB in [0, 1] goes in, logits come out."""

from collections.abc import Iterator
from pathlib import Path

import keras

from edgedefense.class_names import MOST_CLASSES
from edgedefense.errors import InputError
from edgedefense.sizes import Size

NORMALISE = "normalise"


def load_keras(path: Path) -> keras.Model:
    """Safe mode refuses Lambda layers, whose code would run as the file is read."""
    try:
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # Keras raises whatever its parsers meet
        raise InputError(f"cannot load {path}: {_reason(error)}") from None
    inputs, outputs = getattr(model, "inputs", None) or [], getattr(model, "outputs", None) or []
    shape_of_classifier(path, *([(t.name, t.shape) for t in side] for side in (inputs, outputs)))
    return model


def shape_of_classifier(
    path: Path, inputs: list[tuple[str, tuple]], outputs: list[tuple[str, tuple]]
) -> tuple[Size | None, int]:
    """From the names and shapes of a model's ends to its input size, if fixed, and its classes."""
    refusal = f"{path} is not an image classifier:"
    if len(inputs) != 1 or len(outputs) != 1:
        raise InputError(f"{refusal} it has {len(inputs)} inputs and {len(outputs)} outputs")
    ((first, image),), ((last, scores),) = inputs, outputs
    if len(image) != 4 or image[3] != 3 or (image[1] is None) != (image[2] is None):
        raise InputError(f"{refusal} its input {first} is {image}, not (batch, height, width, 3)")
    if len(scores) != 2 or not 2 <= (scores[1] or 0) <= MOST_CLASSES:
        raise InputError(
            f"{refusal} its output {last} is {scores}, not (batch, classes) with 2 to "
            f"{MOST_CLASSES:,} classes"
        )
    return image[1] and (image[1], image[2]), scores[1]


def keras_shape(path: Path) -> tuple[Size | None, int]:
    model = load_keras(path)
    return shape_of_classifier(path, *([("", t[0].shape)] for t in (model.inputs, model.outputs)))


def standardised(model: keras.Model, input_range: tuple[float, float]) -> keras.Model:
    """It shares `model`'s weights, and takes the softmax out of it."""
    for layer in leaves(model):
        layer.dtype_policy = "float32"  # mixed precision is for training
    _drop_softmax(model)
    low, high = input_range
    x = image = keras.Input(model.inputs[0].shape[1:], name="frame")
    if input_range != (0, 1):
        x = keras.layers.Rescaling(high - low, low, name=f"{NORMALISE}_range")(x)
    (logits,) = keras.tree.flatten(model(x, training=False))
    return keras.Model(image, logits, name="classifier")


def leaves(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        yield from leaves(layer) if isinstance(layer, keras.Model) else [layer]


def _drop_softmax(model: keras.Model) -> None:
    """Probabilities saturate: in int8 they tie, and their gradient would look like robustness."""
    last = [layer for layer in leaves(model) if not isinstance(layer, _SHAPE_ONLY)][-1]
    if isinstance(last, keras.layers.Softmax):
        last.call = lambda inputs, mask=None: inputs
    elif getattr(last, "activation", None) in _SQUASHING:
        last.activation = keras.activations.linear


def _reason(error: BaseException) -> str:
    """The innermost cause, since Keras wraps it in dumps of the whole model."""
    while error.__context__ and not error.__suppress_context__:
        error = error.__context__
    if "Lambda" in (text := str(error)):
        return "a Lambda layer holds code, which is never run; use Rescaling or other stock layers"
    return " ".join(text.split(". ")[0].split())[:300]


_SHAPE_ONLY = (keras.layers.Flatten, keras.layers.Reshape, keras.layers.Dropout)
_SQUASHING = (keras.activations.softmax, keras.activations.log_softmax, keras.activations.sigmoid)
