"""Classifiers by name. Each takes RGB in [0, 1] at any size and returns 1,000 logits."""

from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from edgedefense.catalog import CLASSIFIERS
from edgedefense.errors import InputError
from edgedefense.hub import classifier_weights_path
from edgedefense.networks.inception import inception_v3
from edgedefense.networks.mobilenet import mobilenet_v2
from edgedefense.networks.resnet import resnet_50
from edgedefense.networks.subpixel import rgb_input

NORMALISE = "normalise"
_BODIES = {"mobilenet-v2": mobilenet_v2, "resnet-50": resnet_50, "inception-v3": inception_v3}


def load_classifier(name: str, weights: Path | None = None) -> keras.Model:
    path = classifier_weights_path(name, weights)
    source = CLASSIFIERS[name]
    gain = 1 / np.array(source.deviation)
    image = rgb_input()
    normalise = keras.layers.Rescaling(list(gain), list(-gain * source.mean), name=NORMALISE)
    try:
        logits = _BODIES[name](normalise(image), safetensors.numpy.load_file(path))
    except (KeyError, ValueError, safetensors.SafetensorError):
        raise InputError(
            f"{path} does not hold the weights of {name}; use model.safetensors from "
            f"{source.repository} on the Hugging Face hub"
        ) from None
    model = keras.Model(image, logits, name=name.replace("-", "_"))
    model.trainable = False
    return model
