"""A target profile. It alone sets Vela's flags, the linker's sizes and the FVP's flags."""

from dataclasses import asdict, dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Self

from edgedefense.catalog import DEFAULT_TARGET, NPU_SIZES, TARGETS
from edgedefense.errors import InputError, require_known
from edgedefense.files import AnyPath
from edgedefense.locations import PACKAGE
from edgedefense.sizes import parse_bytes
from edgedefense.toml_file import Table

FORMAT_VERSION = 1
BUS_BYTES = 8  # what an AXI port moves in one cycle
_SHIPPED = PACKAGE / "targets" / f"{DEFAULT_TARGET}.toml"
_MEMORIES, _PORTS = ("code", "data", "sram", "flash"), ("sram", "flash")
CACHE_LINE, _ADDRESSES = 32, 1 << 32


@dataclass(frozen=True)
class Region:
    origin: int
    size: int

    @property
    def end(self) -> int:
        return self.origin + self.size


@dataclass(frozen=True)
class Port:
    """How quickly the NPU reaches a memory, in cycles of its own clock."""

    bytes_per_cycle: float
    latency_cycles: int


@dataclass(frozen=True)
class Target:
    name: str
    macs: int
    clock_mhz: float
    cycles_per_instruction: float
    memory: dict[str, Region]
    bandwidth: dict[str, Port]

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        memory = {name: Region(**region) for name, region in fields["memory"].items()}
        bandwidth = {name: Port(**port) for name, port in fields["bandwidth"].items()}
        return cls(**{**fields, "memory": memory, "bandwidth": bandwidth})

    def with_sram(self, size: int) -> Self:
        return replace(self, memory=self.memory | {"sram": replace(self.memory["sram"], size=size)})

    @property
    def fits_simulators(self) -> bool:
        """Whether each memory lies in that of Corstone-300, which the FVP and QEMU model."""
        board = load_target(DEFAULT_TARGET).memory
        ends = {name: region.end for name, region in board.items()} | {"flash": 0x8000_0000}
        return self.memory["code"].origin == board["code"].origin and all(
            board[name].origin <= region.origin and region.end <= ends[name]
            for name, region in self.memory.items()
        )


def load_target(name: AnyPath, sram: str | int | None = None) -> Target:
    """A shipped profile by name, or a TOML file. `sram` narrows what the NPU may use."""
    name, target = str(name), _read(_SHIPPED, {})
    if name.lower().endswith(".toml"):
        target = _read(Path(name), asdict(target))
    else:
        require_known("target", name, [*TARGETS, "FILE.toml"])
        target = replace(target, name=name, macs=int(name.partition("-")[2] or target.macs))
    if sram is None:
        return target
    size, most = parse_bytes(sram), target.memory["sram"].size
    if size is None or size < 4096:
        raise InputError(f"--sram {sram} must be a size from 4K up, such as 768K or 1.5M")
    if size > most:
        raise InputError(
            f"--sram {sram} is more than the {most // 1024:,}K of {target.name}; describe a "
            "larger part with --target FILE.toml"
        )
    return target.with_sram(size)


def _read(path: Path, defaults: dict[str, Any]) -> Target:
    keys = ["macs", "clock_mhz", "cycles_per_instruction", "memory", "bandwidth"]
    file = Table.read(path, keys, version=FORMAT_VERSION, defaults=defaults)
    if defaults and file.is_empty:
        raise InputError(f"{path} sets nothing; add {' or '.join(keys)}, or use --target u55")
    macs = file.whole_number("macs", NPU_SIZES[0], NPU_SIZES[-1])
    if macs not in NPU_SIZES:
        file.refuse("macs", f"must be one of {', '.join(map(str, NPU_SIZES))}, not {macs}")
    memories, ports = file.section("memory", _MEMORIES), file.section("bandwidth", _PORTS)
    memory = {name: _region(memories.section(name, ["origin", "size"])) for name in _MEMORIES}
    for (first, one), (second, other) in combinations(memory.items(), 2):
        if one.origin < other.end and other.origin < one.end:
            memories.refuse(
                first, f"overlaps memory.{second} from {max(one.origin, other.origin):#x}"
            )
    return Target(
        path.stem,
        macs,
        file.number("clock_mhz", 1, 4000),
        file.number("cycles_per_instruction", 0.25, 100),
        memory,
        {n: _port(ports.section(n, ["bytes_per_cycle", "latency_cycles"])) for n in _PORTS},
    )


def _region(table: Table) -> Region:
    region = Region(table.bytes("origin"), table.bytes("size"))
    if region.origin % CACHE_LINE:
        table.refuse("origin", f"must be a multiple of {CACHE_LINE}, not {region.origin:#x}")
    if region.size < 4096 or region.end > _ADDRESSES:
        table.refuse("size", f"must be from 4K up to the last 32-bit address, not {region.size}")
    return region


def _port(table: Table) -> Port:
    return Port(
        table.number("bytes_per_cycle", 0.02, BUS_BYTES),
        table.whole_number("latency_cycles", 0, 4095),
    )
