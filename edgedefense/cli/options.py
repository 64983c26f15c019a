"""Options that several commands take."""

import click

from edgedefense.catalog import DEFAULT_TARGET

target = click.option("--target", default=DEFAULT_TARGET, help="The board's profile.")
classifier_weights = click.option(
    "--classifier-weights",
    metavar="FILE",
    envvar="EDGEDEFENSE_CLASSIFIER_WEIGHTS",
    help="The hub's model.safetensors, for a machine that is offline.",
)
