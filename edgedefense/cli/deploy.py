"""Commands that make, measure and run firmware."""

from typing import Any

import click

from edgedefense.catalog import CLASSIFIERS, DEFAULT_CLASSIFIER, DEFAULT_DEFENSE, PLACES
from edgedefense.cli import options
from edgedefense.cli.terminal import Outcome, reporting


@click.command()
@options.target
@click.option("--defense", default=DEFAULT_DEFENSE, help="none, paper, paper:SR or FILE.toml.")
@click.option("--classifier", default=DEFAULT_CLASSIFIER, help=f"{', '.join(CLASSIFIERS)}.")
@options.classifier_weights
@click.option("--calibration", metavar="DIR", help="Photos that set the int8 ranges.")
@click.option("-o", "--output", metavar="DIR", default="build", help="The build folder.")
@reporting
def build(**settings: Any) -> Outcome:
    """Quantize, compile and link firmware.

    \b
    Example:
      edgedefense build --target u55 --defense paper -o build
    """
    from edgedefense import api

    result = api.build(**settings)
    return result, [
        f"Built {result['defense']} for {result['target']} in {result['build']}: "
        f"{result['npu_ms']:.1f} ms on the NPU by Vela's estimate, "
        f"{result['sram_bytes'] / 1024:,.0f} KiB of NPU SRAM, "
        f"{result['flash_bytes'] / 1024:,.0f} KiB of flash."
    ]


@click.command("report-latency")
@click.argument("builds", metavar="[BUILD]...", nargs=-1)
@click.option("--defense", "defenses", multiple=True, help="Also compile and report this defense.")
@options.target
@options.classifier_weights
@click.option("--layers", is_flag=True, help="Show the costliest layers.")
@reporting
def report_latency(**settings: Any) -> Outcome:
    """Report frame time and memory, stage by stage.

    With no BUILD and no --defense, it compares the shipped defenses.

    \b
    Example:
      edgedefense report-latency build --layers
    """
    from edgedefense import api
    from edgedefense.reports.tables import latency_tables

    result = api.report_latency(**settings)
    return result, latency_tables(result)


@click.command()
@click.argument("build")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@click.option("--on", type=click.Choice(PLACES), show_default="the first that is installed")
@reporting
def run(**settings: Any) -> Outcome:
    """Classify photos with a build's firmware.

    \b
    Example:
      edgedefense run build photo.jpg --on qemu
    """
    from edgedefense import api
    from edgedefense.reports.tables import run_tables

    result = api.run(**settings)
    return result, run_tables(result)
