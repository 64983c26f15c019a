"""The networks that stand before a classifier, by name. They map RGB in [0, 1] to the same."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np

from edgedefense.catalog import PURIFIER
from edgedefense.defense import Defense
from edgedefense.errors import InputError
from edgedefense.networks.edsr import edsr
from edgedefense.networks.fsrcnn import fsrcnn
from edgedefense.networks.interpolation import bicubic, nearest
from edgedefense.networks.purifier import area_resize, purifier
from edgedefense.networks.sesr import sesr
from edgedefense.weights_file import load_weights, network_weights_path

_SESR_SHAPES = {"sesr-m2": (16, 2), "sesr-m3": (16, 3), "sesr-m5": (16, 5), "sesr-xl": (32, 11)}
_OTHERS: dict[str, Callable[[], keras.Model]] = {
    "resize": area_resize,
    "nearest": nearest,
    "bicubic": bicubic,
    "fsrcnn": fsrcnn,
    "edsr-base": partial(edsr, 64, 16),
    "edsr": partial(edsr, 256, 32, residual_scale=0.1),
}


def untrained_front(name: str, *, expanded: bool = False) -> keras.Model:
    """`expanded` asks for the form that is trained; only collapsible networks have one."""
    if name == PURIFIER:
        return purifier(expanded=expanded)
    if name in _SESR_SHAPES:
        return sesr(*_SESR_SHAPES[name], expanded=expanded)
    return _OTHERS[name]()


def load_front(name: str, weights: Path | None = None) -> keras.Model:
    path = network_weights_path(name, weights)
    model = untrained_front(name)
    if path:
        arrays = load_weights(path, name).arrays
        for key, variable in named_weights(model).items():
            if key not in arrays or arrays[key].shape != tuple(variable.shape):
                raise InputError(f"{path} does not hold {name}'s {key}; is it a checkpoint?")
            variable.assign(arrays[key].astype(np.float32))
    return model


def front_of(defense: Defense) -> keras.Model | None:
    return load_front(defense.network, defense.weights) if defense.network else None


def named_weights(model: keras.Model) -> dict[str, keras.Variable]:
    return {
        f"{layer.name}/{index}": variable
        for layer in model.layers
        for index, variable in enumerate(layer.trainable_weights)
    }
