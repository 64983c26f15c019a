"""Attacked images and predictions, stored under a hash of all that decides them."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version

from edgedefense.files import digest_of, write_atomically
from edgedefense.locations import cache_folder

_LIBRARIES = ("edgedefense", "numpy", "opencv-python-headless", "scikit-image", "tensorflow")


class Cache:
    def __init__(self) -> None:
        self._folder = cache_folder("evaluation")
        self._versions = [version(name) for name in _LIBRARIES]

    def get(self, description: object, compute: Callable[[], bytes]) -> bytes:
        """An entry that is absent, damaged or another entry's is computed again."""
        key = digest_of([self._versions, description])
        path = self._folder / key[:2] / key[2:]
        with suppress(OSError, zlib.error):
            stored = zlib.decompress(path.read_bytes())  # which checks a checksum
            if stored.startswith(key.encode()):
                return stored[len(key) :]
        content = compute()
        write_atomically(path, zlib.compress(key.encode() + content, level=1))
        return content
