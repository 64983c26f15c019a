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
from edgedefense.specs.weights_file import LayerRanges, TrainingRecord
from edgedefense.support.files import write_atomically
from edgedefense.training.normalised import weighted_layers

_USUAL_PERCENT = 99  # of frames; the rarest peaks are not worth coarser levels


def layer_ranges(model: keras.Model, batches: Iterable[np.ndarray]) -> LayerRanges:
    outputs = {layer.name: layer.output for layer in weighted_layers(model)}
    observed, reaches = keras.Model(model.input, outputs), {name: list[Any]() for name in outputs}
    for batch in batches:
        for name, values in observed(batch).items():
            rows = np.reshape(values, (len(batch), -1))
            reaches[name] += zip(-rows.min(axis=1), rows.max(axis=1), strict=True)
    usual = {name: np.percentile(each, _USUAL_PERCENT, axis=0) for name, each in reaches.items()}
    return {name: (-float(down), float(up)) for name, (down, up) in usual.items()}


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
