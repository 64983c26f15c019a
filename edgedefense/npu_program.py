"""A graph that is wholly on the NPU, in the form that a driver runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    payload: bytes
    constants: bytes
    arena_bytes: int
    input_offset: int
    output_offset: int
    output_bytes: int
