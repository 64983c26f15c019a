"""From a command stream to operations, each with the registers as they stood when it started."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from ethosu.vela.ethos_u55_regs.ethos_u55_regs import cmd0, cmd1

from edgedefense.errors import JobError

_HAS_DATA = 0x4000
_NAMES = {command.value: command.name for command in cmd0}
_NAMES |= {command.value | _HAS_DATA: command.name for command in cmd1}
# The model finishes each operation before the next, so waits have nothing to do.
_WITHOUT_EFFECT = {"NPU_OP_DMA_WAIT", "NPU_OP_KERNEL_WAIT", "NPU_OP_PMU_MASK"}
_EXECUTED = {f"NPU_OP_{name}" for name in ("CONV", "DEPTHWISE", "POOL", "ELEMENTWISE", "DMA_START")}
# Of two NPU cores, and of copies in two or three dimensions. The U55 has neither.
_U65_ONLY = ("PARALLEL_MODE", "WEIGHT1", "SCALE1", "DMA0_SIZE", "DMA0_SKIP")


class EmulatorError(JobError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the emulated NPU cannot run this program: {reason}")


@dataclass(frozen=True)
class Operation:
    kind: str
    mode: int
    position: int
    registers: dict[str, int]

    def __getitem__(self, register: str) -> int:
        if register not in self.registers:
            self.refuse(f"{register} before it is set")
        return self.registers[register]

    def bits(self, register: str, low: int, count: int = 1) -> int:
        return self[register] >> low & ((1 << count) - 1)

    def signed(self, register: str, bits: int = 16) -> int:
        return (self[register] ^ 1 << (bits - 1)) - (1 << (bits - 1))

    def allow_bits(self, register: str, mask: int) -> None:
        if self[register] & ~mask:
            self.refuse(f"{register} = {self[register]:#x}")

    def refuse(self, what: str) -> NoReturn:
        raise EmulatorError(
            f"{self.kind} at byte {self.position} uses {what}, which is not modelled"
        )


def parse_stream(stream: bytes) -> list[Operation]:
    """A command with a data word sets NAME from that word and NAME_SHIFT from its parameter."""
    words = enumerate(np.frombuffer(stream, "<u4", len(stream) // 4).tolist())
    registers: dict[str, int] = {}
    operations: list[Operation] = []
    for index, word in words:
        name, parameter = _NAMES.get(word & 0xFFFF, ""), word >> 16
        register = name.removeprefix("NPU_SET_")
        if name == "NPU_OP_STOP":
            return operations
        if name in _EXECUTED:
            kind = name.removeprefix("NPU_OP_")
            operations.append(Operation(kind, parameter, 4 * index, dict(registers)))
        elif register != name and not register.startswith(_U65_ONLY):
            registers[register] = parameter
            if word & _HAS_DATA:
                registers[register], registers[f"{register}_SHIFT"] = (
                    next(words, (0, 0))[1],
                    parameter,
                )
        elif name not in _WITHOUT_EFFECT:
            raise EmulatorError(f"command {word:#010x} at byte {4 * index} is not modelled")
    raise EmulatorError("the command stream ends without a stop command")


def stream_of(payload: bytes) -> bytes:
    """The command stream inside Vela's driver payload."""
    words = np.frombuffer(payload, "<u4", len(payload) // 4).tolist()
    index = 1
    while payload[:4] == b"COP1" and index < len(words):
        action = words[index] & 0xFF
        if action == 2:
            length = (words[index] & 0xFF00) << 8 | words[index] >> 16
            return payload[4 * index + 4 :][: 4 * length]
        index += 3 if action == 1 else 1
    raise EmulatorError("the payload holds no command stream")
