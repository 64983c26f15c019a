"""Commands that train and score super-resolution networks."""

from typing import Any

import click

from edgedefense.cli.terminal import Outcome, reporting

_RECIPE = "the network's recipe"


@click.command()
@click.argument("network")
@click.option("--data", metavar="DIR", required=True, help="Photos, or an unpacked DIV2K.")
@click.option("-o", "--output", metavar="FILE", show_default="NETWORK.safetensors")
@click.option("--steps", type=int, show_default=_RECIPE)
@click.option("--batch", type=int, show_default=_RECIPE, help="Patches in a step.")
@click.option("--rate", type=float, show_default=_RECIPE, help="The peak learning rate.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@click.option("--bfloat16", is_flag=True, help="Quicker on CPUs and GPUs that have it.")
@click.option("--start-from", metavar="FILE", help="Train these weights further.")
@click.option("--overwrite", is_flag=True, help="Replace the output once training succeeds.")
@reporting
def train(**settings: Any) -> Outcome:
    """Train a super-resolution network. The same command resumes it.

    \b
    Example:
      edgedefense train sesr-m2 --data DIV2K -o mine.safetensors
    """
    from edgedefense import api

    result = api.train(**settings)
    return result, [
        f"Wrote {result['weights']} after {result['steps']:,} steps in {result['seconds']:,} s. "
        f"The loss went from {result['loss_curve'][0]:.5f} to {result['loss_curve'][-1]:.5f}."
    ]


@click.command()
@click.argument("network")
@click.argument("data", metavar="DIR")
@click.option("--weights", metavar="FILE", show_default="the shipped weights")
@reporting
def psnr(**settings: Any) -> Outcome:
    """Score a super-resolution network, or bicubic or nearest.

    \b
    Example:
      edgedefense psnr sesr-m2 Set14
    """
    from edgedefense import api

    result = api.psnr(**settings)
    return result, [
        f"{result['network']}: {result['psnr_y']:.2f} dB on luma and {result['psnr_rgb']:.2f} dB "
        f"on RGB, measured on {result['images']} images."
    ]
