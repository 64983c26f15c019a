"""A defense: the stages between a frame and the classifier, as one frozen value."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from edgedefense.catalog import NETWORKS, PURIFIER, SHRINKING_NETWORKS, SR_NETWORKS
from edgedefense.errors import InputError, require_known
from edgedefense.files import AnyPath, sha256_of
from edgedefense.locations import PACKAGE
from edgedefense.sizes import DEFAULT_FRAME, Size, as_text, checked_frame
from edgedefense.toml_file import Table
from edgedefense.weights_file import load_weights, network_weights_path

FORMAT_VERSION = 1
_SHIPPED = PACKAGE / "defenses"
_DEFAULTS = {"jpeg": {"quality": 75}, "wavelet": {"sigma": 0.04}}


@dataclass(frozen=True)
class Defense:
    """The stages run in the order of the fields. None leaves a stage out."""

    name: str
    jpeg_quality: int | None = None
    wavelet_sigma: float | None = None
    network: str | None = None
    weights: Path | None = None

    def weights_path(self) -> Path | None:
        return network_weights_path(self.network, self.weights) if self.network else None

    def training(self) -> dict[str, Any]:
        """The record of how its weights were made, which also checks them."""
        path = self.weights_path()
        return load_weights(path, self.network).training if path else {}

    def settings(self) -> dict[str, Any]:
        """All that decides what the defense does, with its weights checked and named by content."""
        self.training()
        path = self.weights_path()
        return {
            "jpeg_quality": self.jpeg_quality,
            "wavelet_sigma": self.wavelet_sigma,
            "network": self.network,
            "weights_sha256": sha256_of(path) if path else None,
        }

    def output_size(self, frame: Size) -> Size:
        """What the classifier sees. A network's output has even sides."""
        height, width = (2 * math.ceil(side * self._scale / 2) for side in frame)
        return (height, width) if self.network else frame

    def frame_size(self, classifier_size: Size | None, asked: Size | None) -> Size:
        """A classifier that takes only one size sets the frame's."""
        if classifier_size is None:
            return asked or DEFAULT_FRAME
        height, width = (int(side / self._scale) for side in classifier_size)
        frame = asked or (height, width)
        if self.output_size(frame) != classifier_size:
            raise InputError(
                f"the classifier takes {as_text(classifier_size)}, but {self.name} makes "
                f"{as_text(self.output_size(frame))} of a {as_text(frame)} frame; "
                + ("leave out --frame-size" if asked else "it needs a classifier with even sides")
            )
        return checked_frame(frame)

    def notes_for(self, classifier: dict[str, Any]) -> list[str]:
        """What a report must say of this defense beside a classifier with these settings."""
        fitted = self.training().get("classifier")
        if not fitted or fitted["identity"] == classifier["identity"]:
            return []
        other = "another file of that name" if fitted["name"] == classifier["name"] else None
        return [
            f"The weights of {self.name} were trained for {fitted['name']}, not for "
            f"{other or classifier['name']}; `edgedefense train {PURIFIER}` fits them to it."
        ]

    @property
    def _scale(self) -> Fraction:
        if self.network in SHRINKING_NETWORKS:
            return Fraction(2, 3)
        return Fraction(2 if self.network else 1)


def load_defense(name: AnyPath) -> Defense:
    """A shipped defense by name, `paper:SR`, a TOML file, or a file of trained weights."""
    name, path = str(name), Path(name)
    if name.lower().endswith(".toml"):
        return _read(path)
    if name.lower().endswith(".safetensors"):
        network = load_weights(path).network
        shipped = load_defense(network if network == PURIFIER else f"paper:{network}")
        return replace(shipped, name=path.name, weights=path.absolute())
    if name.startswith("paper:"):
        network = name.removeprefix("paper:")
        require_known("SR network", network, SR_NETWORKS)
        return replace(load_defense("paper"), name=name, network=network)
    names = sorted(path.stem for path in _SHIPPED.glob("*.toml"))
    require_known("defense", name, [*names, "paper:SR", "FILE.toml", "FILE.safetensors"])
    return _read(_SHIPPED / f"{name}.toml")


def _read(path: Path) -> Defense:
    stages = ["jpeg", "wavelet", "network"]
    file = Table.read(path, stages, version=FORMAT_VERSION, defaults=_DEFAULTS)
    if file.is_empty and path.parent != _SHIPPED:
        raise InputError(f"{path} has no stage; add [jpeg], [wavelet] or [network], or use `none`")
    defense = Defense(path.stem)
    if "jpeg" in file:
        quality = file.section("jpeg", ["quality"]).whole_number("quality", 1, 100)
        defense = replace(defense, jpeg_quality=quality)
    if "wavelet" in file:
        sigma = file.section("wavelet", ["sigma"]).number("sigma", 0.001, 1)
        defense = replace(defense, wavelet_sigma=sigma)
    if "network" in file:
        network = file.section("network", ["name", "weights"])
        name, weights = (network.text("name") or "").lower(), network.text("weights")
        if name not in NETWORKS:
            network.refuse("name", f"must be one of {', '.join(NETWORKS)}, not {name!r}")
        chosen = (path.parent / Path(weights).expanduser()).absolute() if weights else None
        defense = replace(defense, network=name, weights=chosen)
    return defense
