"""What edgedefense knows by name. It imports nothing heavy, so that --help can read it."""

from dataclasses import dataclass, replace
from typing import Any, Self

from edgedefense.errors import require_between


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    rate: float
    seed: int = 0
    bfloat16: bool = False

    def __post_init__(self) -> None:
        for name, most in (("steps", 10**8), ("batch", 4096), ("rate", float("inf"))):
            require_between(name, getattr(self, name), most)

    def with_options(self, **options: Any) -> Self:
        return replace(self, **{name: each for name, each in options.items() if each is not None})


@dataclass(frozen=True)
class NetworkKind:
    recipe: Recipe | None = None  # a fixed network has none
    scale: tuple[int, int] = (2, 1)  # of each side, as a fraction
    learns_from_attacks: bool = False  # or else to restore photos from half their size
    is_deployable: bool = True


PURIFIER, PURIFIER_SAMPLES = "fast", 14_000
NETWORKS = {
    "nearest": NetworkKind(),
    "bicubic": NetworkKind(),
    "sesr-m2": NetworkKind(Recipe(steps=24_000, batch=16, rate=3e-3)),
    "sesr-m3": NetworkKind(Recipe(steps=20_000, batch=16, rate=3e-3)),
    "sesr-m5": NetworkKind(Recipe(steps=32_000, batch=16, rate=2e-3)),
    "sesr-xl": NetworkKind(Recipe(steps=14_000, batch=8, rate=1.5e-3)),
    "fsrcnn": NetworkKind(Recipe(steps=20_000, batch=16, rate=2e-3)),
    "edsr-base": NetworkKind(Recipe(steps=13_000, batch=8, rate=1e-3), is_deployable=False),
    "edsr": NetworkKind(Recipe(steps=300_000, batch=16, rate=1e-4), is_deployable=False),
    "resize": NetworkKind(scale=(2, 3)),
    PURIFIER: NetworkKind(
        Recipe(steps=5_000, batch=16, rate=3e-3), (2, 3), learns_from_attacks=True
    ),
}
RECIPES = {name: kind.recipe for name, kind in NETWORKS.items() if kind.recipe}
SR_NETWORKS = tuple(name for name, kind in NETWORKS.items() if kind.scale == (2, 1))
OPTIMIZING_RECIPES = {
    "classifier": Recipe(steps=600, batch=16, rate=3e-4),
    "defense": Recipe(steps=300, batch=8, rate=2e-4),
}
DEFAULT_LEVELS = {"classifier": 15, "defense": 255}
DEFAULT_EPOCHS, DEFAULT_SCORED = 30, 200
DEFAULT_WIDTH, DEFAULT_SMALL_FRAME = 48, (32, 32)  # of a network that `harden` makes


@dataclass(frozen=True)
class HubWeights:
    repository: str
    revision: str
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    deviation: tuple[float, float, float] = (0.229, 0.224, 0.225)
    is_deployable: bool = False  # the large ones take minutes to compile, and fit no board


CLASSIFIERS = {
    "mobilenet-v2": HubWeights(
        "timm/mobilenetv2_100.ra_in1k",
        "5afa12513b048c79b9147a5d210e9bdc50035481",
        is_deployable=True,
    ),
    "resnet-50": HubWeights("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "inception-v3": HubWeights(
        "timm/inception_v3.tv_in1k",
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        mean=(0.5, 0.5, 0.5),
        deviation=(0.5, 0.5, 0.5),
    ),
}
# The weights behind the published figures, by SHA-256: the hub's three, and the lean one.
PUBLISHED_WEIGHTS = (
    "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
    "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    "8bc8b9304f30c49d9a09497a3a3486a43c40ba9727b8bc47927d385012671015",
)
OPTIMISED_CLASSIFIERS = ("mobilenet-v2-lean",)
# Each is a file in models/.
SHIPPED_CLASSIFIERS = (*OPTIMISED_CLASSIFIERS, "cifar10-robust", "signs-robust")
WEIGHTS_SETTING = "EDGEDEFENSE_CLASSIFIER_WEIGHTS"
DEFAULT_CLASSIFIER = "mobilenet-v2"
DEFAULT_DEFENSE = "fast"
DEFAULT_TARGET = "u55"
NPU_SIZES = {"u55": (32, 64, 128, 256), "u65": (256, 512)}
PARTS = ("alif-e7", "himax-we2")
TARGETS = (*NPU_SIZES, *(f"{n}-{macs}" for n, sizes in NPU_SIZES.items() for macs in sizes), *PARTS)
CAMERA_FORMATS = (
    *("rgb888", "bgr888", "rgb565", "yuyv", "gray", "rgb-planar", "bgr-planar"),
    *(f"bayer-{order}" for order in ("rggb", "grbg", "gbrg", "bggr")),
)
PLACES = ("fvp", "qemu", "host")
PAPERS_ATTACKS = ("fgsm", "pgd", "apgd", "di2fgsm")
AUTO, PATCH, CERTIFIED = "auto", "patch", "certified"
BACKENDS = ("tensorflow", "jax")
HARDENED_AGAINST = ("pixels", "patch")
THREATS = ("gray-box", "known-size", "adaptive", "black-box", "patch")
ENGINES = ("quick", "exact")
