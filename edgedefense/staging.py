"""A hidden folder in which a result is made, before it is moved into place."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edgedefense.files import digest_of
from edgedefense.locations import cache_folder

PREVIOUS = "previous"  # beside the staged folder: what it is about to replace
_SUFFIX, _OWNER = ".edgedefense-partial", "owner.lock"
_LOCK_LIMIT_S = 120


@contextmanager
def staging_beside(folder: Path) -> Iterator[Path]:
    """Also clears up after runs for the same folder that were killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with lock_on(folder):
        for left in folder.parent.glob(f".{glob.escape(folder.name)}.*{_SUFFIX}"):
            with suppress(Timeout), FileLock(left / _OWNER, timeout=0):
                _remove(left, folder)
        work = Path(tempfile.mkdtemp(_SUFFIX, f".{folder.name}.", folder.parent))
        (owner := FileLock(work / _OWNER)).acquire()
    try:
        (work / "new").mkdir()
        yield work / "new"
    finally:
        with lock_on(folder):
            owner.release()
            _remove(work, folder)


def lock_on(folder: Path) -> FileLock:
    return FileLock(cache_folder("locks") / digest_of(str(folder)), timeout=_LOCK_LIMIT_S)


def _remove(work: Path, folder: Path) -> None:
    if (work / PREVIOUS).exists() and not folder.exists():
        (work / PREVIOUS).rename(folder)
    shutil.rmtree(work, ignore_errors=True)
