"""Weights and checkpoints on disk: safetensors, with one JSON header that says what they are."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from msgspec import Struct

from edgedefense.errors import InputError
from edgedefense.support.stored import load_stored, parse_fields

_HEADER_KEY = "edgedefense"


class TrainedFor(TypedDict):
    name: str
    identity: str


class HeldAside(TypedDict):
    frames: int
    agreement: dict[str, dict[str, float]]  # in percent, by defense and then by attack


LayerRanges = dict[str, tuple[float, float]]  # of the outputs of each layer with weights, by name


class Check(TypedDict):
    """Accuracy on the held-aside images during hardening, in percent."""

    step: int
    clean: float
    attacked: float


class TrainingRecord(TypedDict, total=False):
    """How weights were made. Each kind of training fills in its own part."""

    steps: int
    batch: int
    rate: float
    seed: int
    bfloat16: bool
    data_sha256: str
    start_sha256: str | None
    frame_size: list[int]
    samples: int
    classifier: TrainedFor | None
    distilled_from: str
    defense_sha256: str
    sparsity: float | None
    clusters: int | None
    levels: int
    stages: list[str]
    hardened_from: str | None
    against: str
    eps: str
    patch: int
    grid: int
    epochs: float | None
    minutes: float | None
    attack_steps: int
    flips: bool
    teacher: str | None
    erase: bool
    average: bool
    steps_before: int  # of the runs that this one continues
    width: int | None
    checks: list[Check]
    kept: Check
    ranges: LayerRanges  # of what each layer with weights gives
    input_ranges: LayerRanges
    held_aside_images: int
    seconds: int | float
    first_loss: float
    loss_curve: list[float]
    photos: int
    held_aside: HeldAside
    seen: list[str]  # the photos' fingerprints, so that scoring can refuse them
    earlier: "TrainingRecord"
    settings: "TrainingRecord"  # of a checkpoint: those of its run, and the steps that are done
    done: int


class _Header(Struct):
    version: int
    network: str
    training: TrainingRecord


@dataclass(frozen=True)
class Weights:
    network: str
    arrays: dict[str, np.ndarray]
    training: TrainingRecord

    def encode(self) -> bytes:
        header = msgspec.json.encode(_Header(1, self.network, self.training))
        return safetensors.numpy.save(self.arrays, {_HEADER_KEY: header.decode()})


def load_weights(path: Path, network: str | None = None) -> Weights:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {})[_HEADER_KEY]
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        raise InputError(f"the weights file {path} does not exist") from None
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged, or was not written by `edgedefense train`") from None
    header = load_stored(path, parse_fields(path, text), _Header)
    if network and header.network != network:
        raise InputError(f"{path} holds weights for {header.network}, not for {network}")
    return Weights(header.network, arrays, header.training)
