"""Results as tables for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

_LAYERS_SHOWN = 15
_PLACES = {
    "fvp": "Ran on Arm's Corstone-300 FVP (fvp).",
    "qemu": "Ran in QEMU, with an emulated NPU (qemu).",
    "host": "Ran as native code on this machine, with an emulated NPU (host).",
}


def plain(text: object, style: str = "") -> Text:
    """Users' names stay text: neither Rich's markup nor a terminal's escapes."""
    return Text("".join(c if c.isprintable() else "\ufffd" for c in str(text)), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> Table:
    """The first `names` columns hold names and the rest figures."""
    columns = (
        Column(plain(header), justify="left" if index < names else "right", overflow="fold")
        for index, header in enumerate(headers)
    )
    result = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def figure(value: float | None, form: str, unit: float = 1) -> str:
    return "n/a" if value is None else format(value / unit, form)


def run_tables(result: dict[str, Any]) -> Iterator[RenderableType]:
    yield plain(f"{_PLACES[result['on']]} The self-test passed.")
    for image in result["images"]:
        yield plain("")
        yield plain(image["file"], "bold")
        rows = ((top["name"], top["index"], f"{top['score']:.1%}") for top in image["top"])
        yield table(["class", "index", "score"], rows)


def latency_tables(result: dict[str, Any]) -> Iterator[RenderableType]:
    builds = result["builds"]
    for build in builds:
        yield from _one_build(build)
    if len(builds) > 1:
        rows = (
            (
                build["defense"],
                figure(build["npu_ms"], ".2f"),
                figure(build["frame_ms"], ".2f"),
                figure(build["fps"], ".1f"),
                figure(build["sram_bytes"], ",.0f", 1024),
                figure(build["flash_bytes"], ",.0f", 1024),
                "yes" if build["fits"] else "NO",
            )
            for build in builds
        )
        yield table(["defense", "NPU ms", "frame ms", "fps", "SRAM KiB", "flash KiB", "fits"], rows)
        yield plain("")
    for assumption in dict.fromkeys(line for build in builds for line in build["assumptions"]):
        yield plain(assumption, "dim")


def _one_build(build: dict[str, Any]) -> Iterator[RenderableType]:
    rate = f": {build['fps']:.1f} frames a second, estimated" if build["fps"] else ""
    yield plain(f"{build['defense']} with {build['classifier']} on {build['target']}{rate}", "bold")
    for problem in build["problems"]:
        yield plain(f"DOES NOT FIT: {problem}", "red")
    stages = [*build["stages"], {**build, "name": "frame", "ms": build["frame_ms"]}]
    yield table(
        ["stage", "NPU ms", "CPU instructions", "ms"],
        (
            (
                s["name"],
                f"{s['npu_ms']:.2f}",
                figure(s["cpu_instructions"], ",.0f"),
                figure(s["ms"], ".2f"),
            )
            for s in stages
        ),
    )
    if build["cpu_instructions"] is None:
        yield plain(f"n/a: {build['cpu_instructions_reason']}")
    yield plain("")
    yield table(
        ["memory", "used KiB", "board KiB"],
        (
            (m["name"], figure(m["used"], ",.1f", 1024), figure(m["available"], ",.0f", 1024))
            for m in build["memory"]
        ),
    )
    yield plain("")
    if "layers" in build:
        yield table(
            ["costliest layers", "operator", "NPU ms", "share", "million MACs"],
            (
                (
                    layer["name"],
                    layer["operator"],
                    f"{layer['npu_ms']:.2f}",
                    f"{layer['npu_ms'] / build['npu_ms']:.1%}",
                    figure(layer["macs"], ",.1f", 1e6),
                )
                for layer in build["layers"][:_LAYERS_SHOWN]
            ),
            names=2,
        )
        yield plain("")


def with_interval(row: dict[str, Any]) -> str:
    low, high = row["ci95"]
    return f"{row['accuracy']:.1f} ({low:.0f}-{high:.0f})"
