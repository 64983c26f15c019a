"""Results as tables for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.bar import Bar
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

_LAYERS_SHOWN = 15
_LOOK: dict[str, Any] = {"box": box.SIMPLE_HEAD, "show_edge": False, "pad_edge": False}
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
    result = Table(*columns, **_LOOK)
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
                build["target"],
                figure(build["npu_ms"], ".2f"),
                figure(build["frame_ms"], ".2f"),
                figure(build["fps"], ".1f"),
                figure(build["sram_bytes"], ",.0f", 1024),
                figure(build["flash_bytes"], ",.0f", 1024),
                "yes" if build["fits"] else "NO",
            )
            for build in builds
        )
        headers = [
            "defense",
            "target",
            "NPU ms",
            "frame ms",
            "fps",
            "SRAM KiB",
            "flash KiB",
            "fits",
        ]
        yield table(headers, rows, names=2)
        yield plain("")
    for assumption in dict.fromkeys(line for build in builds for line in build["assumptions"]):
        yield plain(assumption, "dim")


def _one_build(build: dict[str, Any]) -> Iterator[RenderableType]:
    rate = f": {build['fps']:.1f} frames a second sustained, estimated" if build["fps"] else ""
    yield plain(f"{build['defense']} with {build['classifier']} on {build['target']}{rate}", "bold")
    for problem in build["problems"]:
        yield plain(f"DOES NOT FIT: {problem}", "red")
    yield from (plain(note, "yellow") for note in build["notes"])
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
    if build["stack_bytes"]:
        yield plain(f"The stack reached {build['stack_bytes']:,} bytes, measured in QEMU.")
    yield plain("")
    if counters := build.get("npu_counters"):
        yield plain(
            f"The NPU's own counters, from {counters['source']}: {counters['total_cycles']:,} "
            f"cycles ({counters['npu_ms']:.2f} ms), {counters['active_cycles']:,} of them active. "
            f"Vela's estimate: {counters['estimated_cycles']:,} ({build['npu_ms']:.2f} ms)."
        )
        yield plain("")
    if curve := build.get("sram_curve"):
        longest = max(point["npu_ms"] for point in curve)
        bars = Table(Column("SRAM KiB", justify="right"), "NPU ms", "", **_LOOK)
        for point in curve:
            time = point["npu_ms"]
            bars.add_row(
                f"{-(-point['sram_bytes'] // 1024):,}",
                f"{time:.2f}",
                Bar(longest, 0, time, width=40),
            )
        yield from (bars, plain(""))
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


def training_tables(result: dict[str, Any]) -> Iterator[RenderableType]:
    yield plain(
        f"Wrote {result['weights']} after {result['steps']:,} steps in {result['seconds']:,} s. "
        f"The loss went from {result['loss_curve'][0]:.5f} to {result['loss_curve'][-1]:.5f}."
    )
    if held_aside := result.get("held_aside"):
        scores = held_aside["agreement"]
        rows = (
            [name, *(f"{value:.1f}%" for value in row.values())] for name, row in scores.items()
        )
        yield from (plain(""), table(["defense", *scores["resize"]], rows), plain(""))
        yield plain(
            f"Measured in float on {held_aside['frames']} frames of held-aside photos: how often "
            "the classifier keeps its class for the clean frame. Eps is 8/255, and the attacker is "
            "gray-box unless named. For accuracy, run `edgedefense evaluate`."
        )


def optimizing_tables(result: dict[str, Any]) -> Iterator[RenderableType]:
    rows = (
        (
            when,
            f"{result[when]['agreement']:.1f}",
            figure(result[when]["accuracy"], ".1f"),
            f"{result[when]['npu_ms']:.2f}",
            figure(result[when]["flash_bytes"], ",.0f", 1024),
        )
        for when in ("before", "after")
    )
    option = f"--{result['part']} {result['file']}"
    yield plain(f"Wrote {result['file']} ({', '.join(result['stages'])}). Build it with {option}")
    yield from (plain(""), table(["", "agreement %", "accuracy %", "NPU ms", "flash KiB"], rows))
    after = result["after"]
    yield plain("")
    yield plain(
        f"Agreement with the float pipeline is measured in int8 on {after['agreement_frames']} "
        "frames of held-aside photos. NPU time is estimated by Vela."
    )
    if after["accuracy"] is None:
        yield plain(f"Accuracy is n/a: {after['accuracy_reason']}.")
    else:
        yield plain(
            f"Accuracy is measured in int8 on all {after['images']} images, with no attack."
        )
