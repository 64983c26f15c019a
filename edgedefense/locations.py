"""Where shipped files and the user's cache are."""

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
