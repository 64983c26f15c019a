"""A target profile. It alone sets Vela's flags, the linker's sizes and the FVP's flags."""

import tomllib
from dataclasses import dataclass
from typing import Any, Self

from edgedefense.errors import require_known
from edgedefense.locations import PACKAGE

_PROFILES = PACKAGE / "targets"


@dataclass(frozen=True)
class Region:
    origin: int
    size: int


@dataclass(frozen=True)
class Target:
    name: str
    macs: int
    clock_mhz: float
    cycles_per_instruction: float
    vela_system: str
    memory: dict[str, Region]

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        memory = {name: Region(**region) for name, region in fields["memory"].items()}
        return cls(**{**fields, "memory": memory})


def load_target(name: str) -> Target:
    require_known("target", name, sorted(path.stem for path in _PROFILES.glob("*.toml")))
    fields = tomllib.loads((_PROFILES / f"{name}.toml").read_text("utf-8"))
    del fields["version"]
    return Target.from_fields({"name": name, **fields})
