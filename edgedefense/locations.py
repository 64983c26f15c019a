"""Where shipped files and the user's cache are."""

import hashlib
import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = PACKAGE if (PACKAGE / "models").is_dir() else PACKAGE.parent
MODELS = _ROOT / "models"
FIRMWARE = _ROOT / "firmware"


def cache_folder(name: str) -> Path:
    root = os.environ.get("EDGEDEFENSE_CACHE") or platformdirs.user_cache_dir("edgedefense")
    folder = Path(root).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def firmware_sources() -> list[Path]:
    suffixes = (".c", ".cmake", ".h", ".ld", ".txt")
    return sorted(path for path in FIRMWARE.rglob("*") if path.suffix in suffixes)


def source_sha256(*, with_firmware: bool = True) -> str:
    """Of all the code that shapes a build, so that no cache outlives a change to it."""
    parts = ("*.py", "api/build_steps.py", "networks/*.py", "simulators/**/*.py", "toolchain/*.py")
    python = sorted(path for part in parts for path in PACKAGE.glob(part))
    content = b"".join(
        path.read_bytes() for path in [*python, *(firmware_sources() if with_firmware else ())]
    )
    return hashlib.sha256(content).hexdigest()
