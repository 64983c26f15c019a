"""The failures that users are told about. Each message names the cause and the cure."""

from collections.abc import Collection


class EdgeDefenseError(Exception):
    exit_code = 1


class InputError(EdgeDefenseError):
    """Wrong usage, bad input, or something that must be installed or fetched first."""

    exit_code = 2


class JobError(EdgeDefenseError):
    """The input was understood, but the job or a check failed."""


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
