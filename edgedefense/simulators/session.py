"""Sending frames through a build's firmware, in any of the three places."""

import itertools
import tempfile
from collections.abc import Iterable
from pathlib import Path

from edgedefense.build_folder import Build
from edgedefense.images import Pixels
from edgedefense.progress import Progress, no_progress
from edgedefense.simulators.ethos_u55.device import Npu
from edgedefense.simulators.fvp import run_on_fvp
from edgedefense.simulators.host import run_on_host
from edgedefense.simulators.uart import FRAMES_FILE, FrameResult, parse_output

_LIMIT_S_PER_FRAME = {"fvp": 900, "qemu": 120}
_TIMED_LIMIT_S = 3600


def run_firmware(
    build: Build,
    frames: Iterable[Pixels],
    place: str,
    npu: Npu | None = None,
    progress: Progress = no_progress,
) -> list[FrameResult]:
    """All frames are read before anything starts, so a bad one fails at once."""
    npu = npu or Npu(build.target.macs)
    with tempfile.TemporaryDirectory() as name:
        workspace = Path(name)
        with (workspace / FRAMES_FILE).open("wb") as file:
            count = len([file.write(frame.tobytes()) for frame in frames])
        started = itertools.count()
        npu.on_job = lambda: progress(f"running on {place}", next(started), count + 1)
        progress(f"running on {place}", 0, count + 1)
        if place == "host":
            return parse_output(run_on_host(build.project(), workspace, npu), count)
        limit_s = _LIMIT_S_PER_FRAME[place] * (count + 1)
        if place == "fvp":
            text = run_on_fvp(build.simulated_elf(), workspace, build.target, limit_s, timed=False)
            return parse_output(text, count)
        from edgedefense.simulators.qemu import run_in_qemu  # its libraries are slow to load

        return parse_output(run_in_qemu(build.simulated_elf(), workspace, npu, limit_s), count)


def time_on_fvp(build: Build) -> str:
    """What the firmware prints for its self-test's frame, on the FVP's cycle-accurate NPU."""
    with tempfile.TemporaryDirectory() as name:
        elf = build.simulated_elf()
        return run_on_fvp(elf, Path(name), build.target, _TIMED_LIMIT_S, timed=True)
