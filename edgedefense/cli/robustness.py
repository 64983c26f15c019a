"""Commands that attack, defend and score."""

from typing import Any

import click

from edgedefense import catalog
from edgedefense.cli import options
from edgedefense.cli.terminal import Outcome, reporting

_ATTACKS, _THREATS = ", ".join(catalog.ATTACKS), ", ".join(catalog.THREATS)


@click.command()
@options.data
@click.option(
    "--defense", "defenses", multiple=True, show_default=f"none and {catalog.DEFAULT_DEFENSE}"
)
@click.option(
    "--attack", "attacks", multiple=True, show_default="the paper's four", help=f"none, {_ATTACKS}."
)
@click.option("--threat", "threats", multiple=True, show_default="gray-box", help=f"{_THREATS}.")
@click.option("--classifier", "classifiers", multiple=True, show_default=catalog.DEFAULT_CLASSIFIER)
@options.classifier_weights
@click.option("--build", metavar="BUILD", help="Score this build's int8 pipeline.")
@click.option("--engine", type=click.Choice(catalog.ENGINES), default="quick", help="For --build.")
@options.attack_strength_and_images
@click.option("--baseline", metavar="FILE", help="Exit 1 if a figure has regressed from this file.")
@click.option("--save-baseline", metavar="FILE", help="Keep the figures in this file.")
@reporting
def evaluate(**settings: Any) -> Outcome:
    """Measure accuracy under attack.

    --defense, --attack, --threat and --classifier can each be repeated.

    \b
    Example:
      edgedefense evaluate --data images --build build --attack pgd --threat adaptive
    """
    from edgedefense import api
    from edgedefense.reports.accuracy_tables import accuracy_tables

    result = api.evaluate(**settings)
    return result, accuracy_tables(result)


@click.command()
@options.data
@click.option("-o", "--output", metavar="DIR", required=True, help="A new folder.")
@click.option("--attack", default="pgd", help=f"{_ATTACKS}.")
@click.option("--threat", show_default="gray-box", help=f"{_THREATS}.")
@click.option("--defense", show_default=catalog.DEFAULT_DEFENSE, help="For threats that see one.")
@click.option("--build", metavar="BUILD", help="In place of --defense.")
@click.option("--classifier", show_default=catalog.DEFAULT_CLASSIFIER)
@options.classifier_weights
@options.attack_strength_and_images
@reporting
def attack(**settings: Any) -> Outcome:
    """Save attacked images, losslessly, as a data folder.

    \b
    Example:
      edgedefense attack --data images --attack apgd --eps 8/255 -o attacked
    """
    from edgedefense import api

    result = api.attack(**settings)
    summary = "{attack}, {threat}, eps {eps}".format(**result["settings"])
    return result, [f"Wrote {result['images']} attacked images to {result['folder']} ({summary})."]


@click.command()
@click.argument("images", metavar="IMAGE_OR_DIR...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="DIR", required=True, help="A new folder.")
@click.option("--defense", default=catalog.DEFAULT_DEFENSE)
@reporting
def defend(**settings: Any) -> Outcome:
    """Save images as the classifier sees them behind a defense.

    \b
    Example:
      edgedefense defend attacked --defense paper -o defended
    """
    from edgedefense import api

    result = api.defend(**settings)
    return result, [f"Wrote {len(result['images'])} defended images to {result['folder']}."]


@click.command()
@options.data
@click.option("-o", "--output", metavar="FILE", default="tables.md")
@click.option("--sr-data", metavar="DIR", show_default="14 images of --data", help="For PSNR.")
@click.option("--edsr-weights", metavar="FILE", help="Full EDSR, which does not ship.")
@click.option("--quick", is_flag=True, help="A trial run: --limit 24 --large-limit 4.")
@click.option("--limit", type=int, metavar="N", show_default="all", help="Images for MobileNet-V2.")
@click.option(
    "--large-limit", type=int, metavar="N", show_default="100", help="For the large networks."
)
@reporting
def reproduce(**settings: Any) -> Outcome:
    """Make the paper's Tables I to IV, and judge its claims.

    \b
    Example:
      edgedefense reproduce --data images --sr-data Set14 --quick
    """
    from edgedefense import api
    from edgedefense.reports.tables import table

    result = api.reproduce(**settings)
    rows = ((c["table"], c["claim"], c["ours"], c["verdict"]) for c in result["claims"])
    verdicts = table(["table", "the paper says", "ours", "verdict"], rows, names=4)
    return result, [verdicts, "", f"The tables, with their methods, are in {result['file']}."]
