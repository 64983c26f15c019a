"""Compiling the firmware's C with the Clang and LLD inside the `ziglang` wheel."""

import ctypes
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from edgedefense.errors import InputError
from edgedefense.specs.target import Target
from edgedefense.support import cache_space
from edgedefense.support.cache import Cache
from edgedefense.support.files import digest_of, sha256_of, write_atomically
from edgedefense.support.parallel import core_count
from edgedefense.support.processes import run_program

_LIMIT_S = 300
INCLUDES = ["-Iinclude", "-Isrc", "-Iapp", "-Igenerated"]
_FLAGS = ["-std=c11", "-O2", "-g0", "-Wall", "-Wextra", "-Werror", "-ffreestanding", *INCLUDES]
# The same float results on every CPU, and a square root that needs no library.
_FLAGS += ["-ffp-contract=off", "-fno-math-errno"]
DEMO_SOURCES = ["src/*.c", "npu/built_in.c", "app/*.c", "generated/*.c"]


@contextmanager
def linker_for(
    project: Path, target: Target, *, helium: bool = True, unused: Sequence[str] = ()
) -> Iterator[Callable[[str, Path], None]]:
    """Compiles, and yields a function that links, from a MEMORY script's text to an ELF and a map.

    Paths stay relative so that no folder's name is in either.
    """
    board, core = f"boards/{target.board.name}", target.cpu.core
    sources = _sources(project, [*DEMO_SOURCES, f"{board}/*.c"])
    sources = [source for source in sources if Path(source).stem not in unused]
    cpu = f"-mcpu={core.clang_name}{core.with_vectors if helium else core.without_vectors}"
    flags = ["-target", "thumb-freestanding-eabihf", cpu, *_FLAGS]
    flags += ["-ffunction-sections", "-fdata-sections"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        objects = [f"{Path(source).stem}.o" for source in sources]

        def compile_one(source: str, output: str) -> None:
            key = [_digest(project, [source]), flags]

            def compiled() -> bytes:
                _zig(["cc", *flags, "-c", source, "-o", folder / output], project)
                return (folder / output).read_bytes()

            (folder / output).write_bytes(Cache("stages").get(key, compiled))

        def link(memory_script: str, elf: Path) -> None:
            (folder / "memory.ld").write_text(memory_script)
            scripts = ["-T", "memory.ld", "-T", f"{project}/{board}/link.ld"]
            outputs = ["-o", str(elf), f"-Map={elf.with_suffix('.map')}"]
            _zig(["ld.lld", "--gc-sections", "--nmagic", *scripts, *objects, *outputs], folder)

        with ThreadPoolExecutor(core_count()) as pool:
            list(pool.map(compile_one, sources, objects))
        yield link


def native_library(project: Path, patterns: Sequence[str]) -> ctypes.CDLL:
    """Some of the firmware's sources as a shared library for this machine, cached by content."""
    sources = _sources(project, patterns)
    library = cache_space.claim("native", f"{_digest(project, sources)[:32]}.so")
    if not library.exists():
        with tempfile.TemporaryDirectory() as name:
            output = Path(name) / "firmware.so"
            # Baseline instructions, because a home folder may be shared between machines.
            flags = [*_FLAGS, "-mcpu=baseline", "-shared", "-fPIC", "-fno-stack-protector"]
            flags += ["-nostdlib"] if sys.platform == "linux" else []
            _zig(["cc", *flags, *sources, "-o", output], project)
            write_atomically(library, output.read_bytes())
            cache_space.grew_by(output.stat().st_size)
    return ctypes.CDLL(str(library))


def _digest(project: Path, sources: Sequence[str]) -> str:
    files = {name: sha256_of(project / name) for name in [*sources, *_sources(project, ["**/*.h"])]}
    return digest_of([version("ziglang"), platform.machine(), _FLAGS, files])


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
