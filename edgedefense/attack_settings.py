"""Which attacks to make, under which threats, and how strong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from edgedefense.catalog import ATTACKS, PAPERS_ATTACKS, THREATS
from edgedefense.errors import InputError, require_known


@dataclass(frozen=True)
class AttackSettings:
    eps_levels: int = 8  # of 255, since attacked images are 8-bit
    steps: int = 10
    queries: int = 1000
    seed: int = 0

    @classmethod
    def checked(cls, eps: str | float, steps: int, queries: int, seed: int) -> Self:
        for name, value, least in (("steps", steps, 1), ("queries", queries, 1), ("seed", seed, 0)):
            if value < least:
                raise InputError(f"--{name} must be at least {least}, not {value}")
        return cls(parse_eps(eps), steps, queries, seed)

    @property
    def eps(self) -> float:
        return self.eps_levels / 255

    def as_typed(self) -> dict[str, str | int]:
        eps = f"{self.eps_levels}/255"
        return {"eps": eps, "steps": self.steps, "queries": self.queries, "seed": self.seed}


def parse_eps(eps: str | float) -> int:
    """The whole number of 8-bit levels that lies within eps."""
    try:
        top, slash, bottom = str(eps).partition("/")
        value = Fraction(top) / Fraction(bottom if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"--eps {eps} is not a number; write it like 8/255 or 0.05") from None
    if value >= 1:
        hint = f"did you mean {top.strip()}/255?" if not slash else "try 8/255"
        raise InputError(f"--eps {eps} spans the whole pixel range, which is 0 to 1; {hint}")
    levels = math.floor(value * 255 + Fraction(1, 1000))  # 8 / 255 as a float is a little short
    if value and levels < 1:
        raise InputError(f"--eps {eps} must be 0, or at least 1/255: images have 8 bits")
    return levels


def pair_up(attacks: Sequence[str], threats: Sequence[str]) -> dict[str, list[str]]:
    """The attacks to make under each threat. `square` is the one black-box attack."""
    for attack in attacks:
        require_known("attack", attack, ("none", *ATTACKS))
    for threat in threats:
        require_known("threat", threat, THREATS)
    asked = dict.fromkeys(attacks or PAPERS_ATTACKS)
    by_gradient = [attack for attack in asked if attack not in ("none", "square")]
    if not threats:
        threats = ["gray-box"] * (bool(by_gradient) or "square" not in asked)
        threats += ["black-box"] * ("square" in asked)
    if "square" in asked and "black-box" not in threats:
        raise InputError("square asks only for scores, so it needs --threat black-box")
    if attacks and by_gradient and set(threats) == {"black-box"}:
        raise InputError(f"{by_gradient[0]} needs gradients, which black-box denies; use square")
    if list(asked) == ["square"] and (others := [each for each in threats if each != "black-box"]):
        raise InputError(f"--threat {others[0]} needs an attack that uses gradients, such as pgd")
    by_queries = [] if list(asked) == ["none"] else ["square"]
    return {threat: by_queries if threat == "black-box" else by_gradient for threat in threats}
