"""Reading what the demo firmware prints, since a simulator's exit status proves nothing."""

import re
from dataclasses import dataclass

import numpy as np

from edgedefense.errors import JobError

FRAMES_FILE = "frames.rgb"
_FRAME = re.compile(
    r"^frame (\d{1,9})\nlogits ((?:[0-9a-f]{2})+)\nticks((?: \d{1,10})+)\n((?:top \d{1,5} .*\n)+)",
    re.MULTILINE | re.ASCII,
)


@dataclass(frozen=True)
class FrameResult:
    logits: list[int]
    top: list[tuple[int, str]]
    job_ticks: list[int]


def parse_output(text: str, frames: int) -> list[FrameResult]:
    """Simulators print lines of their own before and after the firmware's; those are ignored."""
    text = text.replace("\r\n", "\n")
    if error := re.search(r"^error (.*)", text, re.MULTILINE):
        raise JobError(f"the firmware failed: {error[1]}")
    blocks = _FRAME.findall(text)
    is_whole = re.search(r"^self-test passed\n(.*\n)*done\n", text, re.MULTILINE)
    if not is_whole or [int(block[0]) for block in blocks] != list(range(frames)):
        last = "\n".join(line[:200] for line in text.strip().splitlines()[-5:]) or "(nothing)"
        raise JobError(
            f"the firmware classified {len(blocks)} of {frames} frames. It ended:\n{last}"
        )
    return [_result(*block[1:]) for block in blocks]


def _result(logits: str, ticks: str, top: str) -> FrameResult:
    ranked = [(int(index), name) for index, name in re.findall(r"top (\d+) (.*)", top)]
    values = np.frombuffer(bytes.fromhex(logits), np.int8).tolist()
    if any(index >= len(values) for index, _ in ranked):
        raise JobError("the firmware named a class that has no logit")
    return FrameResult(values, ranked, [int(count) for count in ticks.split()])
