"""The model that hardening starts from: flat, with a bias in place of each normalisation."""

from dataclasses import replace
from pathlib import Path

import keras
import msgspec
from keras import layers

from edgedefense.errors import InputError
from edgedefense.networks.small import small_classifier
from edgedefense.specs.catalog import DEFAULT_WIDTH
from edgedefense.specs.classifier import TFLITE, Classifier
from edgedefense.support.sizes import Size
from edgedefense.training.hardening_job import HardeningJob
from edgedefense.training.normalised import weighted_layers


def starting_model(job: HardeningJob) -> tuple[keras.Model, Classifier]:
    """Also what the hardened file's card says that it takes and gives."""
    source, names, size = job.classifier, job.class_names, job.frame_size
    if source is None:
        width, masks = job.recipe.width or DEFAULT_WIDTH, job.recipe.masks
        model = small_classifier(size, len(names), width, job.recipe.seed, is_clipped=not masks)
        return model, Classifier(model.name, Path(), "", names, size=size)
    model = _flat(source, size)
    # Not the layer that makes two logits of one, which has one input.
    learned = [each for each in weighted_layers(model) if each.kernel.shape[:-1] != (1,)]
    if not learned:
        raise InputError(f"{source.name} has no Conv2D or Dense layer to train")
    if not job.keeps_classes:
        features = learned[-1].input
        pooled = keras.ops.mean(features, (1, 2)) if len(features.shape) == 4 else features
        start = keras.initializers.GlorotUniform(job.recipe.seed)
        head = layers.Dense(len(names), kernel_initializer=start, name="logits")
        model = keras.Model(model.input, head(pooled), name=model.name)
    traits = msgspec.structs.replace(source.traits, has_sigmoids=False)
    return model, replace(source, class_names=names, size=size, traits=traits)


def _flat(source: Classifier, size: Size) -> keras.Model:
    """Imported here, because a new network trains where there is only JAX."""
    from edgedefense.networks.classifiers import load_as_saved
    from edgedefense.networks.from_tflite import to_keras
    from edgedefense.networks.tflite.graph import Graph
    from edgedefense.toolchain.conversion import to_float_tflite

    model = load_as_saved(source)
    if source.path.suffix.lower() == TFLITE or source.hardening:
        return model
    return to_keras(Graph(to_float_tflite([model], size)), rounds=False)  # it folds and flattens
