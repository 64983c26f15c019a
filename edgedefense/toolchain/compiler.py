"""Compiling the firmware's C with the Clang and LLD inside the `ziglang` wheel."""

import ctypes
import hashlib
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from edgedefense.errors import InputError
from edgedefense.files import write_atomically
from edgedefense.locations import cache_folder
from edgedefense.processes import run_program

_LIMIT_S = 300
_BOARD = "boards/corstone-300"
INCLUDES = ["-Iinclude", "-Isrc", "-Iapp", "-Igenerated"]
_FLAGS = ["-std=c11", "-O2", "-g0", "-Wall", "-Wextra", "-Werror", "-ffreestanding", *INCLUDES]
# The same float results on every CPU, and a square root that needs no library.
_FLAGS += ["-ffp-contract=off", "-fno-math-errno"]
_CORTEX_M55 = ["-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m55+mve_fp"]


def link_firmware(project: Path, elf: Path) -> None:
    """Writes the map beside the ELF. Paths stay relative so that no folder's name is in either."""
    sources = _sources(project, ["src/*.c", "app/*.c", "generated/*.c", f"{_BOARD}/*.c"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        objects = [f"{Path(source).stem}.o" for source in sources]

        def compile_one(source: str, output: str) -> None:
            flags = [*_CORTEX_M55, *_FLAGS, "-ffunction-sections", "-fdata-sections"]
            _zig(["cc", *flags, "-c", source, "-o", folder / output], project)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(compile_one, sources, objects))
        scripts = ["-L", f"{project}/generated", "-T", f"{project}/{_BOARD}/link.ld"]
        outputs = ["-o", str(elf), f"-Map={elf.with_suffix('.map')}"]
        _zig(["ld.lld", "--gc-sections", "--nmagic", *scripts, *objects, *outputs], folder)


def native_library(project: Path, patterns: Sequence[str]) -> ctypes.CDLL:
    """Some of the firmware's sources as a shared library for this machine, cached by content."""
    sources = _sources(project, patterns)
    digest = hashlib.sha256(f"{version('ziglang')} {os.uname().machine} {_FLAGS}".encode())
    for name in [*sources, *_sources(project, ["**/*.h"])]:
        digest.update(hashlib.sha256((project / name).read_bytes()).digest())
    library = cache_folder("native") / f"{digest.hexdigest()[:32]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory() as name:
            output = Path(name) / "firmware.so"
            # Baseline instructions, because a home folder may be shared between machines.
            flags = [*_FLAGS, "-mcpu=baseline", "-shared", "-fPIC", "-fno-stack-protector"]
            flags += ["-nostdlib"] if sys.platform == "linux" else []
            _zig(["cc", *flags, *sources, "-o", output], project)
            write_atomically(library, output.read_bytes())
    return ctypes.CDLL(str(library))


def _sources(project: Path, patterns: Sequence[str]) -> list[str]:
    paths = (path for pattern in patterns for path in sorted(project.glob(pattern)))
    return [path.relative_to(project).as_posix() for path in paths]


def _zig(arguments: Sequence[str | Path], folder: Path) -> None:
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        raise InputError("the C compiler is missing; install it with `pip install ziglang`")
    with tempfile.TemporaryDirectory() as cache:  # Zig would keep every build's weights for ever
        environment = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
        command = [Path(package.origin).with_name("zig"), *arguments]
        run_program("the C compiler", command, limit_s=_LIMIT_S, cwd=folder, env=environment)
