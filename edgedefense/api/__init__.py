"""One function for each command. Each returns the data that the command prints with --json."""

from edgedefense.api.building import build
from edgedefense.api.latency import report_latency
from edgedefense.api.running import run
from edgedefense.api.training import psnr, train

__all__ = ["build", "psnr", "report_latency", "run", "train"]
