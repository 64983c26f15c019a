"""A defense: the stages between a frame and the classifier, as one frozen value."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgedefense.catalog import SR_NETWORKS
from edgedefense.errors import InputError, require_known
from edgedefense.files import sha256_of
from edgedefense.locations import PACKAGE
from edgedefense.toml_file import Table
from edgedefense.weights_file import load_weights, sr_weights_path

FORMAT_VERSION = 1
FRAME_SIZE = (299, 299)
_SHIPPED = PACKAGE / "defenses"


@dataclass(frozen=True)
class Defense:
    """The stages run in the order of the fields. None leaves a stage out."""

    name: str
    jpeg_quality: int | None = None
    wavelet_sigma: float | None = None
    network: str | None = None
    weights: Path | None = None

    def weights_path(self) -> Path | None:
        return sr_weights_path(self.network, self.weights) if self.network else None

    def settings(self) -> dict[str, Any]:
        """All that decides what the defense does, with its weights checked and named by content."""
        path = self.weights_path()
        if self.network and path:
            load_weights(path, self.network)
        return {
            "jpeg_quality": self.jpeg_quality,
            "wavelet_sigma": self.wavelet_sigma,
            "network": self.network,
            "weights_sha256": sha256_of(path) if path else None,
        }


def load_defense(name: str | Path) -> Defense:
    """A shipped defense by name, `paper:SR`, or a TOML file."""
    name = str(name)
    if name.lower().endswith(".toml"):
        return _read(Path(name))
    if name.startswith("paper:"):
        network = name.removeprefix("paper:")
        require_known("SR network", network, SR_NETWORKS)
        return replace(load_defense("paper"), name=name, network=network)
    shipped = sorted(path.stem for path in _SHIPPED.glob("*.toml"))
    require_known("defense", name, [*shipped, "paper:SR", "FILE.toml"])
    return _read(_SHIPPED / f"{name}.toml")


def _read(path: Path) -> Defense:
    file = Table.read(path, ["jpeg", "wavelet", "network"], version=FORMAT_VERSION)
    defense = Defense(path.stem)
    if jpeg := file.table("jpeg", ["quality"]):
        defense = replace(defense, jpeg_quality=int(jpeg.number("quality", 1, 100, default=75)))
    if wavelet := file.table("wavelet", ["sigma"]):
        sigma = float(wavelet.number("sigma", 0.001, 1, default=0.04))
        defense = replace(defense, wavelet_sigma=sigma)
    if network := file.table("network", ["name", "weights"]):
        name, weights = (network.text("name") or "").lower(), network.text("weights")
        if name not in SR_NETWORKS:
            network.refuse("name", f"must be one of {', '.join(SR_NETWORKS)}, not {name!r}")
        chosen = path.parent / Path(weights).expanduser() if weights else None
        defense = replace(defense, network=name, weights=chosen)
    if not (jpeg or wavelet or network) and path.parent != _SHIPPED:
        raise InputError(f"{path} has no stage; add [jpeg], [wavelet] or [network], or use `none`")
    return defense
