"""The data that a build adds to the checked-in firmware. No logic is generated."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgedefense.defense import Defense
from edgedefense.npu_program import Program
from edgedefense.target import BUS_BYTES, CACHE_LINE, Port, Region, Target

_NOTICE = "/* Written by edgedefense build. */\n"
_BYTES_PER_LINE = 64
_TIME_LIMIT_FACTOR = 16  # times Vela's estimate: slow flash must not look like a hang
_PLAIN = frozenset(b" ,-.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")
_ESCAPED = [chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in range(256)]


@dataclass(frozen=True)
class FirmwareData:
    defense: Defense
    target: Target
    frame_size: tuple[int, int]
    program: Program
    estimated_cycles: int
    logit_scale: float
    logit_zero_point: int
    class_names: Sequence[str]
    self_test_logits: bytes


def job_list(defense: Defense) -> dict[str, str]:
    """Each job's name in reports, and its initialiser in C."""
    jobs = {}
    if defense.jpeg_quality is not None:
        jobs["jpeg"] = f"EDGEDEFENSE_JPEG, .quality = {defense.jpeg_quality}"
    if defense.wavelet_sigma is not None:
        jobs["wavelet"] = f"EDGEDEFENSE_WAVELET, .sigma = {defense.wavelet_sigma!r}f"
    jobs["input"] = "EDGEDEFENSE_TO_INT8"
    jobs["network"] = "EDGEDEFENSE_NETWORK, .program = &program"
    return jobs


def config_header(data: FirmwareData) -> str:
    jobs = job_list(data.defense)
    values = {
        "FRAME_HEIGHT": data.frame_size[0],
        "FRAME_WIDTH": data.frame_size[1],
        "CLASSES": len(data.class_names),
        "JOBS": len(jobs),
        "USES_JPEG": int("jpeg" in jobs),
        "USES_WAVELET": int("wavelet" in jobs),
        "LOGIT_SCALE": f"{data.logit_scale!r}f",
        "LOGIT_ZERO_POINT": f"({data.logit_zero_point})",
        "NPU_MACS": data.target.macs,
        "PROGRAM_ID": f'"{data.program.short_id}"',
        "SRAM_TIMING": _timing_adapter(data.target.bandwidth["sram"], is_flash=False),
        "FLASH_TIMING": _timing_adapter(data.target.bandwidth["flash"], is_flash=True),
    }
    lines = "".join(f"#define EDGEDEFENSE_{name} {value}\n" for name, value in values.items())
    return f"{_NOTICE}#pragma once\n\n{lines}"


def _timing_adapter(port: Port, *, is_flash: bool) -> str:
    """The registers by which Corstone-300 slows a memory to the profile's latency and bandwidth.

    In order: reads, writes and both in flight; read and write latency; cycles on and off in each
    period; beats in a period. All but latency and beats are as Arm sets them for such a memory.
    """
    in_flight, on, off = ((2, 0, 0), 320, 80) if is_flash else ((8, 8, 0), 3999, 1)
    latencies = (port.latency_cycles, 0 if is_flash else port.latency_cycles)
    beats = max(round((on + off) * port.bytes_per_cycle / BUS_BYTES), 1)
    return f"{{{', '.join(map(str, (*in_flight, *latencies, on, off, beats)))}}}"


def model_source(data: FirmwareData) -> str:
    program = data.program
    limit_ticks = min(_TIME_LIMIT_FACTOR * data.estimated_cycles + 10_000_000, 2**31)
    jobs = "".join(f"        {{.kind = {job}}},\n" for job in job_list(data.defense).values())
    names = "".join(f"    {c_string(name.encode())},\n" for name in data.class_names)
    return f"""{_NOTICE}#include "model.h"

static uint8_t arena[{-(-program.arena_bytes // CACHE_LINE) * CACHE_LINE}] EDGEDEFENSE_IN_SRAM;
static const uint8_t payload[] EDGEDEFENSE_IN_FLASH =
    {c_string(program.payload)};
static const uint8_t constants[] EDGEDEFENSE_IN_FLASH =
    {c_string(program.constants)};
static const int8_t self_test_logits[] =
    {c_string(data.self_test_logits)};
static const char *const class_names[] = {{
{names}}};

static const edgedefense_program program = {{
    .payload = payload,
    .payload_bytes = {len(program.payload)},
    .constants = constants,
    .constants_bytes = {len(program.constants)},
    .arena = arena,
    .arena_bytes = sizeof arena,
    .limit_ticks = {limit_ticks}u,
}};

const edgedefense_model_data edgedefense_model = {{
    .jobs = {{
{jobs}    }},
    .input = arena + {program.input_offset},
    .logits = (const int8_t *)arena + {program.output_offset},
    .self_test_logits = self_test_logits,
    .class_names = class_names,
}};
"""


def memory_script(memory: dict[str, Region]) -> str:
    regions = "".join(
        f"    {name} : ORIGIN = {region.origin:#x}, LENGTH = {region.size:#x}\n"
        for name, region in memory.items()
    )
    return f"{_NOTICE}MEMORY\n{{\n{regions}}}\n"


def c_string(content: bytes) -> str:
    """Literals compile far quicker than lists of numbers, and escaping keeps any text inert."""
    starts = range(0, max(len(content), 1), _BYTES_PER_LINE)
    lines = (
        "".join(map(_ESCAPED.__getitem__, content[at : at + _BYTES_PER_LINE])) for at in starts
    )
    return "\n    ".join(f'"{line}"' for line in lines)
