"""A build on disk: its manifest, its files, and replacing one safely."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from edgedefense.defense import Defense
from edgedefense.errors import InputError
from edgedefense.files import digest_of, sha256_of
from edgedefense.locations import cache_folder
from edgedefense.target import Target

FORMAT, FORMAT_VERSION = "edgedefense build", 1
MANIFEST = "manifest.json"
ELF = "firmware.elf"
INT8_MODEL = "model_int8.tflite"
VELA_MODEL = "model_vela.tflite"
DEFENSE_WEIGHTS = "defense.safetensors"
PROJECT = "firmware"
_LOCK_LIMIT_S = 120


@dataclass(frozen=True)
class Build:
    folder: Path
    manifest: dict[str, Any]

    @property
    def target(self) -> Target:
        return Target.from_fields(self.manifest["target"])

    @property
    def frame_size(self) -> tuple[int, int]:
        height, width = self.manifest["frame_size"]
        return height, width

    @property
    def defense(self) -> Defense:
        fields = dict(self.manifest["defense"])
        weights = self.file(DEFENSE_WEIGHTS) if fields.pop("weights_sha256") else None
        return Defense(**fields, weights=weights)

    def file(self, name: str) -> Path:
        """A file of the build, checked against the manifest."""
        path = self.folder / name
        if not path.is_file() or sha256_of(path) != self.manifest["files"].get(name):
            raise InputError(f"{path} is missing or has changed since the build; build again")
        return path

    def project(self) -> Path:
        """The build's own copy of the firmware sources, checked likewise."""
        for name in self.manifest["files"]:
            if name.startswith(f"{PROJECT}/"):
                self.file(name)
        return self.folder / PROJECT


def open_build(folder: Path) -> Build:
    manifest = _read_manifest(folder)
    if manifest is None:
        raise InputError(
            f"{folder} is not a build (it has no valid {MANIFEST}); "
            f"make one with `edgedefense build -o DIR`"
        )
    if (version := manifest.get("version")) != FORMAT_VERSION:
        raise InputError(f"{folder} has format version {version}; upgrade edgedefense to read it")
    if manifest.pop("sha256", None) != digest_of(manifest):
        raise InputError(f"{folder / MANIFEST} has changed since the build; build again")
    return Build(folder, manifest)


def write_manifest(folder: Path, fields: dict[str, Any]) -> None:
    files = {name: sha256_of(folder / name) for name in _file_names(folder)}
    manifest = {"format": FORMAT, "version": FORMAT_VERSION, **fields, "files": files}
    text = json.dumps({**manifest, "sha256": digest_of(manifest)}, indent=1)
    (folder / MANIFEST).write_text(f"{text}\n", "utf-8")


def require_replaceable(folder: Path) -> None:
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_free and _read_manifest(folder) is None:
        raise InputError(f"{folder} exists and is not a build; choose a new or empty folder for -o")


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `folder` only if the block succeeds.

    Files that the user added to an earlier build are carried over.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as name:
        staged, previous = Path(name) / "new", Path(name) / "previous"
        staged.mkdir()
        yield staged
        with FileLock(cache_folder("locks") / digest_of(str(folder)), timeout=_LOCK_LIMIT_S):
            require_replaceable(folder)
            _carry_over_added_files(folder, staged)
            try:
                if folder.exists():
                    folder.rename(previous)
                staged.rename(folder)
            finally:
                if previous.exists() and not folder.exists():
                    previous.rename(folder)


def _carry_over_added_files(folder: Path, staged: Path) -> None:
    built = {MANIFEST, *(_read_manifest(folder) or {}).get("files", ())}
    for name in set(_file_names(folder)) - built:
        if (staged / name).exists():
            raise InputError(f"the new build would overwrite your file {folder / name}; move it")
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, staged / name, follow_symlinks=False)


def _file_names(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None
