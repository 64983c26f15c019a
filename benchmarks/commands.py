"""Wall time and peak memory of the commands, as a user starts them, from an empty cache.

python benchmarks/commands.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from edgedefense.hub import classifier_weights_path
from edgedefense.sample_photos import sample_photo


def measure(label, *arguments):
    """Peak memory is that of the largest process."""
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("edgedefense"), *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    seconds = time.perf_counter() - started
    print(f"| {label} | {seconds:.2f} s | {usage.ru_maxrss / 1024:,.0f} MiB |", flush=True)


def main():
    classifier_weights_path("mobilenet-v2")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EDGEDEFENSE_CACHE"] = f"{folder}/cache"
        build, photo = f"{folder}/build", sample_photo("coffee.png")
        measure("`--help`", "--help")
        measure("`build`", "build", "-o", build)
        measure("`build`, unchanged", "build", "-o", build)
        measure("`report-latency BUILD`", "report-latency", build)
        measure("`run --on host`, the first time", "run", build, photo, "--on", "host")
        for place in ("host", "qemu"):
            measure(f"`run --on {place}`, 1 image", "run", build, photo, "--on", place)
            measure(f"`run --on {place}`, 5 images", "run", build, *[photo] * 5, "--on", place)


if __name__ == "__main__":
    main()
