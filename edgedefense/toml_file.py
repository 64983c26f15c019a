"""Reading a TOML file that a person wrote, with errors that name the file and the key."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn, Self

from edgedefense.errors import InputError

_MAX_BYTES = 1 << 20


class Table:
    """Keys match in any letter case."""

    def __init__(
        self, path: Path, values: dict[str, Any], known: Collection[str], prefix: str = ""
    ):
        self._path, self._prefix = path, prefix
        self._values: dict[str, Any] = {}
        for typed, value in values.items():
            key = typed.strip().lower()
            if key not in known:
                self.refuse(typed, f"is not a known key; use {', '.join(known)}")
            if key in self._values:
                self.refuse(typed, "is given twice; keep one")
            self._values[key] = value

    @classmethod
    def read(cls, path: Path, known: Collection[str], *, version: int) -> Self:
        try:
            if path.stat().st_size > _MAX_BYTES:
                raise InputError(f"{path} is over 1 MiB, so it is not a settings file")
            values = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        if (found := values.get("version", version)) != version:
            raise InputError(f"{path} has version {found!r}, but this edgedefense reads {version}")
        return cls(path, values, ["version", *known])

    def table(self, key: str, known: Collection[str]) -> "Table | None":
        if key not in self._values:
            return None
        if not isinstance(self._values[key], dict):
            self.refuse(key, f"must be a section: write [{key}] with {', '.join(known)} under it")
        return Table(self._path, self._values[key], known, f"{self._prefix}{key}.")

    def number(self, key: str, low: float, high: float, default: float) -> float:
        """A whole number is asked for by an `int` default."""
        value, whole = self._values.get(key, default), isinstance(default, int)
        if type(value) not in (int, float) or not low <= value <= high or (whole and value % 1):
            kind = "a whole number" if whole else "a number"
            self.refuse(key, f"must be {kind} from {low} to {high}, not {value!r}")
        return value

    def text(self, key: str) -> str | None:
        value = self._values.get(key)
        if value is not None and not (isinstance(value, str) and value.isprintable()):
            self.refuse(key, f"must be text in quotes, with / for \\ in a path, not {value!r}")
        return value and value.strip()

    def refuse(self, key: str, reason: str) -> NoReturn:
        raise InputError(f"{self._path}: {self._prefix}{key} {reason}")
