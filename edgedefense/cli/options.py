"""Options that several commands take."""

from collections.abc import Callable

import click

from edgedefense.catalog import DEFAULT_TARGET

target = click.option("--target", default=DEFAULT_TARGET, help="The board's profile.")
classifier_weights = click.option(
    "--classifier-weights",
    metavar="FILE",
    envvar="EDGEDEFENSE_CLASSIFIER_WEIGHTS",
    help="The hub's model.safetensors, for a machine that is offline.",
)
data = click.option("--data", metavar="DIR", required=True, help="Labelled images.")

_ATTACK_OPTIONS = [
    click.option("--eps", default="8/255", help="The most that a pixel may change, of 0 to 1."),
    click.option("--steps", default=10, help="Steps of each gradient attack."),
    click.option("--queries", default=1000, help="Queries of the Square attack, for each image."),
    click.option("--seed", default=0),
    click.option("--limit", type=int, metavar="N", help="Stop when N images are chosen."),
    click.option("--all-images", is_flag=True, help="Keep images that the classifier gets wrong."),
]


def attack_strength_and_images(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_ATTACK_OPTIONS):
        command = option(command)
    return command
