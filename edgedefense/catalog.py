"""What edgedefense knows by name. It imports nothing heavy, so that --help can read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    rate: float
    seed: int = 0
    bfloat16: bool = False


SR_RECIPES = {
    "sesr-m2": Recipe(steps=24_000, batch=16, rate=3e-3),
    "sesr-m3": Recipe(steps=20_000, batch=16, rate=3e-3),
    "sesr-m5": Recipe(steps=32_000, batch=16, rate=2e-3),
    "sesr-xl": Recipe(steps=14_000, batch=8, rate=1.5e-3),
    "fsrcnn": Recipe(steps=20_000, batch=16, rate=2e-3),
    "edsr-base": Recipe(steps=13_000, batch=8, rate=1e-3),
    "edsr": Recipe(steps=300_000, batch=16, rate=1e-4),
}
PURIFIER, PURIFIER_SAMPLES = "fast", 14_000
RECIPES = {PURIFIER: Recipe(steps=5_000, batch=16, rate=3e-3), **SR_RECIPES}
OPTIMIZING_RECIPES = {
    "classifier": Recipe(steps=600, batch=16, rate=3e-4),
    "defense": Recipe(steps=300, batch=8, rate=2e-4),
}
DEFAULT_LEVELS = {"classifier": 15, "defense": 255}
SR_NETWORKS = ("nearest", "bicubic", *SR_RECIPES)
SHRINKING_NETWORKS = ("resize", PURIFIER)
NETWORKS = (*SR_NETWORKS, *SHRINKING_NETWORKS)


@dataclass(frozen=True)
class HubWeights:
    repository: str
    revision: str
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    deviation: tuple[float, float, float] = (0.229, 0.224, 0.225)


CLASSIFIERS = {
    "mobilenet-v2": HubWeights(
        "timm/mobilenetv2_100.ra_in1k", "5afa12513b048c79b9147a5d210e9bdc50035481"
    ),
    "resnet-50": HubWeights("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "inception-v3": HubWeights(
        "timm/inception_v3.tv_in1k",
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        mean=(0.5, 0.5, 0.5),
        deviation=(0.5, 0.5, 0.5),
    ),
}
OPTIMISED_CLASSIFIERS = ("mobilenet-v2-lean",)
DEFAULT_CLASSIFIER = "mobilenet-v2"
DEFAULT_DEFENSE = "fast"
DEFAULT_TARGET = "u55"
NPU_SIZES = (32, 64, 128, 256)
TARGETS = (DEFAULT_TARGET, *(f"u55-{macs}" for macs in NPU_SIZES))
PLACES = ("fvp", "qemu", "host")
PAPERS_ATTACKS = ("fgsm", "pgd", "apgd", "di2fgsm")
ATTACKS = (*PAPERS_ATTACKS, "tifgsm", "square")
THREATS = ("gray-box", "known-size", "adaptive", "black-box")
ENGINES = ("quick", "exact")
