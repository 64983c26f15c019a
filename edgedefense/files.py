"""Writing files whole or not at all, and naming them by content."""

import hashlib
import json
import uuid
from pathlib import Path

from edgedefense.errors import InputError

AnyPath = str | Path


def optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def read_typed_text(path: Path, *, most_mib: int, errors: str = "strict") -> str:
    """A file that a person saved, with or without a byte-order mark and with any line ending."""
    try:
        if not path.is_file() and path.exists():
            raise InputError(f"{path} is not a file")
        if path.stat().st_size > most_mib << 20:
            raise InputError(f"{path} is over the limit of {most_mib} MiB for such a file")
        return path.read_text("utf-8-sig", errors)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(fields: object) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
