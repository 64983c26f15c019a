"""`edgedefense run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgedefense.build_folder import open_build
from edgedefense.catalog import PLACES
from edgedefense.errors import require_known
from edgedefense.files import AnyPath
from edgedefense.images import read_frame
from edgedefense.progress import Progress, no_progress
from edgedefense.simulators.programs import first_installed


def run(
    build: AnyPath,
    images: Sequence[AnyPath],
    *,
    on: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Classify photos with a build's firmware, on "fvp", "qemu" or "host"."""
    from edgedefense.simulators.session import run_firmware

    place = on or first_installed()
    require_known("place to run", place, PLACES)
    opened = open_build(Path(build))
    frames = (read_frame(Path(image), *opened.frame_size) for image in images)
    results = run_firmware(opened, frames, place, progress=progress)
    reports = []
    for image, result in zip(images, results, strict=True):
        odds = np.exp(opened.manifest["logits"]["scale"] * np.subtract(result.logits, 127))
        top = [
            {"index": index, "name": name, "score": round(float(odds[index] / odds.sum()), 6)}
            for index, name in result.top
        ]
        reports.append({"file": str(image), "logits": result.logits, "top": top})
    return {"on": place, "defense": opened.manifest["defense"]["name"], "images": reports}
