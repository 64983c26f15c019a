"""One function for each command. Each returns the data that the command prints with --json."""

from edgedefense.api.building import build
from edgedefense.api.evaluating import evaluate
from edgedefense.api.image_folders import attack, defend
from edgedefense.api.latency import report_latency
from edgedefense.api.reproducing import reproduce
from edgedefense.api.running import run
from edgedefense.api.training import psnr, train

__all__ = [
    "attack",
    "build",
    "defend",
    "evaluate",
    "psnr",
    "report_latency",
    "reproduce",
    "run",
    "train",
]
