"""Writing a classifier that carries its own options."""

import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np

from edgedefense.specs.classifier import CARD, KERAS, Card, Classifier, read_card
from edgedefense.specs.weights_file import TrainingRecord
from edgedefense.support.files import write_atomically
from edgedefense.training.normalised import weighted_layers

_USUAL_PERCENT = 90  # of frames. The others lose a few peaks, which costs less than coarser levels.


def layer_ranges(model: keras.Model, batches: Iterable[np.ndarray]) -> TrainingRecord:
    """The first layer's input is left out, since a build folds the normalisation into it."""
    layers = weighted_layers(model)
    tensors = [*(layer.output for layer in layers), *(layer.input for layer in layers[1:])]
    observed, reaches = keras.Model(model.input, tensors), [list[Any]() for _ in tensors]
    for batch in batches:
        for reached, values in zip(reaches, keras.tree.flatten(observed(batch)), strict=True):
            rows = np.reshape(values, (len(batch), -1))
            reached += zip(-rows.min(axis=1), rows.max(axis=1), strict=True)
    usual = [(-down, up) for down, up in np.percentile(reaches, _USUAL_PERCENT, axis=1).tolist()]
    names = [layer.name for layer in layers]
    return {
        "ranges": dict(zip(names, usual[: len(names)], strict=True)),
        "input_ranges": dict(zip(names[1:], usual[len(names) :], strict=True)),
    }


def write_classifier(
    path: Path, model: keras.Model, source: Classifier, record: TrainingRecord
) -> None:
    """Deflated, since a few levels pack well. `record` gains what `source` was trained on."""
    source = replace(source, traits=msgspec.structs.replace(source.traits, is_int8=False))
    if earlier := read_card(source.path):
        record["seen"] = sorted({*record["seen"], *earlier.training["seen"]})
        if ranges := earlier.training.get("ranges"):
            record = TrainingRecord(ranges=ranges) | record
    with tempfile.TemporaryDirectory() as name:
        plain, packed = (Path(name) / f"{stem}{KERAS}" for stem in ("plain", "packed"))
        model.save(plain)
        with (
            zipfile.ZipFile(plain) as old,
            zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new,
        ):
            for member in old.namelist():
                new.writestr(member, old.read(member))
            new.writestr(CARD, msgspec.json.encode(Card(source.record(), record)))
        write_atomically(path, packed.read_bytes())
