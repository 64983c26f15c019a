"""Assembling the checked-in C and a build's data into a project, and linking it."""

import shutil
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from edgedefense.locations import FIRMWARE, firmware_sources
from edgedefense.target import Region, Target
from edgedefense.toolchain.compiler import link_firmware
from edgedefense.toolchain.generated_source import (
    FirmwareData,
    config_header,
    memory_script,
    model_source,
)

# A pipeline that does not fit is linked into QEMU's large DDR, only to be measured.
_MEASURING_REGIONS = {
    "sram": Region(0x9000_0000, 0x1000_0000),
    "flash": Region(0x7000_0000, 0x1000_0000),
}
_ALIGNMENT_ALLOWANCE = 96


def write_and_link(data: FirmwareData, target: Target, project: Path, elf: Path) -> dict[str, int]:
    """Returns the bytes used in each of the target's memories, which may be more than they hold."""
    program = data.program
    flash_bytes = len(program.payload) + len(program.constants) + _ALIGNMENT_ALLOWANCE
    memory = dict(target.memory)
    for name, needed in (("sram", program.arena_bytes), ("flash", flash_bytes)):
        if needed > memory[name].size:
            memory[name] = _MEASURING_REGIONS[name]

    for source in firmware_sources():
        copy = project / source.relative_to(FIRMWARE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    generated = project / "generated"
    generated.mkdir()
    (generated / "edgedefense_config.h").write_text(config_header(data))
    (generated / "model.c").write_text(model_source(data))
    (generated / "memory.ld").write_text(memory_script(memory))
    link_firmware(project, elf)
    return _bytes_used(elf, memory)


def _bytes_used(elf: Path, memory: dict[str, Region]) -> dict[str, int]:
    with elf.open("rb") as file:
        sections = [section.header for section in ELFFile(file).iter_sections()]
    placed = [section for section in sections if section.sh_flags & SH_FLAGS.SHF_ALLOC]
    used = {
        name: sum(s.sh_size for s in placed if 0 <= s.sh_addr - region.origin < region.size)
        for name, region in memory.items()
    }
    is_writable = SH_FLAGS.SHF_WRITE
    used["code"] += sum(
        s.sh_size for s in placed if s.sh_flags & is_writable and s.sh_type == "SHT_PROGBITS"
    )
    return used
