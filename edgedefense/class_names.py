"""ImageNet's 1,000 classes, in the order of the classifiers' logits."""

from functools import cache
from typing import NamedTuple

from edgedefense.locations import MODELS


class ImageNetClass(NamedTuple):
    wordnet_id: str
    name: str


@cache
def imagenet_classes() -> list[ImageNetClass]:
    lines = (MODELS / "imagenet-classes.tsv").read_text("utf-8").splitlines()
    return [ImageNetClass(*line.split("\t")) for line in lines]
