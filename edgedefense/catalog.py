"""What edgedefense knows by name. It imports nothing heavy, so that --help can read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    rate: float
    seed: int = 0
    bfloat16: bool = False


RECIPES = {
    "sesr-m2": Recipe(steps=24_000, batch=16, rate=3e-3),
    "sesr-m3": Recipe(steps=20_000, batch=16, rate=3e-3),
    "sesr-m5": Recipe(steps=32_000, batch=16, rate=2e-3),
    "sesr-xl": Recipe(steps=14_000, batch=8, rate=1.5e-3),
    "fsrcnn": Recipe(steps=20_000, batch=16, rate=2e-3),
    "edsr-base": Recipe(steps=13_000, batch=8, rate=1e-3),
    "edsr": Recipe(steps=300_000, batch=16, rate=1e-4),
}
INTERPOLATIONS = ("nearest", "bicubic")
SR_NETWORKS = (*INTERPOLATIONS, *RECIPES)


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
DEFAULT_CLASSIFIER = "mobilenet-v2"
DEFAULT_DEFENSE = "paper"
DEFAULT_TARGET = "u55"
PLACES = ("fvp", "qemu", "host")
PAPERS_ATTACKS = ("fgsm", "pgd", "apgd", "di2fgsm")
ATTACKS = (*PAPERS_ATTACKS, "tifgsm", "square")
THREATS = ("gray-box", "known-size", "adaptive", "black-box")
ENGINES = ("quick", "exact")
