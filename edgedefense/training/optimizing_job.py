"""What `optimize` asks of its subprocess, and running that. tfmot switches Keras globally."""

import json
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgedefense.catalog import Recipe
from edgedefense.classifier_source import ClassifierSource
from edgedefense.defense import Defense
from edgedefense.errors import InputError, JobError
from edgedefense.processes import started
from edgedefense.progress import Progress
from edgedefense.sizes import Size


@dataclass(frozen=True)
class Job:
    part: str  # "classifier" or "defense"
    classifier: ClassifierSource
    defense: Defense
    frame_size: Size
    photos: list[Path]
    recipe: Recipe
    sparsity: float | None
    clusters: int | None
    levels: int
    output: Path  # checkpoints are kept beside it
    candidate: Path  # where the result is written, to be checked before it replaces anything


def run_job(job: Job, progress: Progress) -> dict[str, Any]:
    """Returns the training record. The subprocess sends one JSON message a line."""
    with tempfile.TemporaryDirectory() as name, (Path(name) / "log").open("w+") as log:
        (orders := Path(name) / "job").write_bytes(pickle.dumps(job))
        command = [sys.executable, "-m", "edgedefense.training.distillation", str(orders)]
        with started(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            for line in process.stdout or ():
                match json.loads(line):
                    case {"progress": arguments}:
                        progress(*arguments)
                    case {"error": message, "exit_code": code}:
                        raise (InputError if code == InputError.exit_code else JobError)(message)
                    case {"record": record}:
                        return dict(record)
        log.seek(0)
        raise JobError(f"the optimizer stopped:\n{log.read()[-2000:].strip()}")
