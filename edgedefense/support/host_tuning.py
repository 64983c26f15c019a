"""Process-wide settings that make TensorFlow quicker on a CPU. Call them before importing it."""

import ctypes
import os
import platform
import sys
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """By default glibc unmaps each large tensor, and the next one faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_ARENA_MAX, 1)  # other arenas hold 64 MiB at most, and map anything larger


def one_image_to_a_core() -> None:
    """Whole images side by side stay in a core's cache; one image split over cores does not."""
    keep_freed_memory()
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # workers may share one
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "-1")  # run on the thread that calls


def onednn_on_any_cpu() -> None:
    """For the network that `harden` makes. Without AVX-512 it makes some others far slower."""
    if "tensorflow" not in sys.modules and platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def cpu_has_bfloat16() -> bool:
    """Without these instructions, bfloat16 is slower than float32."""
    listing = Path("/proc/cpuinfo")
    return listing.exists() and "avx512_bf16" in listing.read_text()


def return_freed_memory() -> None:
    """So that a program which calls one command after another holds only the largest's needs."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
