"""Results that are slow to make, stored under a hash of all that decides them."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from edgedefense.files import digest_of, write_atomically
from edgedefense.locations import cache_folder

_LIBRARIES = ("edgedefense", "numpy", "opencv-python-headless", "scikit-image", "tensorflow")


@cache
def _versions() -> list[str]:
    return [version(name) for name in _LIBRARIES]


class Cache:
    def __init__(self, name: str) -> None:
        self._name = name

    def get(self, description: object, compute: Callable[[], bytes]) -> bytes:
        """An entry that is absent, damaged or another entry's is computed again."""
        key = digest_of([_versions(), description])
        path = cache_folder(self._name) / key[:2] / key[2:]
        with suppress(OSError, zlib.error):
            stored = zlib.decompress(path.read_bytes())  # which checks a checksum
            if stored.startswith(key.encode()):
                return stored[len(key) :]
        content = compute()
        write_atomically(path, zlib.compress(key.encode() + content, level=1))
        return content
