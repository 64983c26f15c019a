"""Commands that train, harden, compress and score networks."""

from typing import Any

import click

from edgedefense import api
from edgedefense.cli import options
from edgedefense.cli.terminal import Outcome, reporting
from edgedefense.specs import catalog

_RECIPE = "the recipe's"
_tuning = options.together(
    click.option("--batch", type=int, show_default=_RECIPE, help="Images or patches in a step."),
    click.option("--rate", type=float, show_default=_RECIPE, help="The peak learning rate."),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0),
    click.option("--overwrite", is_flag=True, help="Replace the output once training succeeds."),
)
_training = options.together(
    options.path("--evaluation", metavar="DIR", help="Refuse photos that are also in this folder."),
    click.option("--steps", type=int, show_default=_RECIPE),
    _tuning,
)


@click.command()
@click.argument("network", shell_complete=options.suggesting([*catalog.RECIPES])["shell_complete"])
@options.path("--data", metavar="DIR", required=True, help="Photos, or an unpacked DIV2K.")
@options.path("-o", "--output", show_default="NETWORK.safetensors")
@click.option(
    "--samples", type=int, show_default=_RECIPE, help="Attacked frames to make, for fast."
)
@options.classifier()
@_training
@click.option("--bfloat16", is_flag=True, help="Quicker on CPUs and GPUs that have it.")
@options.path("--start-from", help="Train these weights further.")
@reporting
def train(**settings: Any) -> Outcome:
    """Train fast, or a super-resolution network. The same command resumes it.

    The photos need no labels.

    \b
    Example:
      edgedefense train fast --data photos -o mine.safetensors
      edgedefense train sesr-m2 --data DIV2K
    """
    from edgedefense.reports.training_tables import training_tables

    result = api.train(**settings)
    return result, training_tables(result)


@click.command()
@options.data
@options.path("-o", "--output", show_default="hardened.keras")
@options.classifier(show_default="a new small network", frame="32x32")
@click.option("--against", type=click.Choice(catalog.HARDENED_AGAINST), default="pixels")
@options.eps
@options.patch
@click.option("--grid", type=int, show_default="4", help="Masks a side, with --against patch.")
@click.option("--epochs", type=float, metavar="N", show_default=str(catalog.DEFAULT_EPOCHS))
@click.option("--minutes", type=float, metavar="M", help="Train for this long instead.")
@click.option("--flips", is_flag=True, help="Mirror images too: wrong for signs and digits.")
@click.option("--teacher", metavar="NAME|FILE", help="Learn this classifier's softened answers.")
@click.option("--erase", is_flag=True, help="Cover a random box in half of the images.")
@click.option("--average", is_flag=True, help="End on the mean weights of the run's second half.")
@click.option(
    "--attack-steps",
    type=int,
    show_default="1, or 4 masks",
    help="Of the attack that it trains on.",
)
@click.option(
    "--width", type=int, show_default=str(catalog.DEFAULT_WIDTH), help="A new network's channels."
)
@click.option(
    "--backend",
    type=click.Choice(catalog.BACKENDS),
    default=catalog.BACKENDS[0],
    help="jax is for GPUs, and trains without scoring.",
)
@options.path("--evaluation", metavar="DIR", show_default="held-aside images", help="Score these.")
@click.option("--limit", metavar="N", default=catalog.DEFAULT_SCORED, help="Images to score.")
@options.target(default=catalog.DEFAULT_TARGET)
@_tuning
@options.cluster
@reporting
def harden(**settings: Any) -> Outcome:
    """Train a classifier to resist an attacker who knows it. The same command resumes it.

    \b
    Example:
      edgedefense harden --data photos --classifier model.tflite --input-range 0,1 -o hard.keras
      edgedefense build --classifier hard.keras
    """
    from edgedefense.reports.training_tables import hardening_tables

    result = api.harden(**settings)
    return result, hardening_tables(result)


@click.command()
@click.argument("part", type=click.Choice(list(catalog.OPTIMIZING_RECIPES)))
@options.path("--data", metavar="DIR", required=True, help="Photos. They need no labels.")
@options.path("-o", "--output", show_default="optimized.keras or .safetensors")
@click.option(
    "--levels", type=int, show_default=_RECIPE, help="Values for a weight of the largest layer."
)
@click.option("--sparsity", type=float, help="First prune this share of the weights.")
@click.option("--clusters", type=int, help="Cluster the weights into this many values.")
@options.defense(show_default=options.DEFAULT_DEFENSE)
@options.classifier(default=catalog.DEFAULT_CLASSIFIER)
@options.target(default=catalog.DEFAULT_TARGET)
@_training
@reporting
def optimize(**settings: Any) -> Outcome:
    """Make the classifier or the defense smaller and quicker, by distillation.

    It always ends with quantization-aware training. --evaluation also scores that folder.

    \b
    Example:
      edgedefense optimize classifier --data photos -o lean.keras
      edgedefense build --classifier lean.keras
    """
    from edgedefense.reports.training_tables import optimizing_tables

    result = api.optimize(**settings)
    return result, optimizing_tables(result)


@click.command()
@click.argument("network")
@click.argument("data", metavar="DIR", type=options.FILE)
@options.path("--weights", show_default="the shipped weights")
@reporting
def psnr(**settings: Any) -> Outcome:
    """Score a super-resolution network, or bicubic or nearest.

    \b
    Example:
      edgedefense psnr sesr-m2 Set14
    """
    result = api.psnr(**settings)
    return result, [
        f"{result['network']}: {result['psnr_y']:.2f} dB on luma and {result['psnr_rgb']:.2f} dB "
        f"on RGB, measured on {result['images']} images."
    ]
