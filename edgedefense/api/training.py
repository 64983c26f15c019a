"""`edgedefense train` and `edgedefense psnr`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from edgedefense.catalog import RECIPES, SR_NETWORKS
from edgedefense.errors import InputError, require_known
from edgedefense.files import AnyPath, optional_path
from edgedefense.host_tuning import keep_freed_memory
from edgedefense.images import list_images
from edgedefense.progress import Progress, no_progress


def train(
    network: str,
    data: AnyPath,
    output: AnyPath | None = None,
    *,
    steps: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    bfloat16: bool = False,
    start_from: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Train an SR network on a folder of photos. The same call resumes an interrupted run."""
    require_known("network to train", network, RECIPES)
    chosen: dict[str, Any] = {"steps": steps, "batch": batch, "rate": rate}
    chosen = {name: value for name, value in chosen.items() if value is not None}
    for name, value in chosen.items():
        if not value > 0:
            raise InputError(f"--{name} must be above 0, not {value}")
    recipe = replace(RECIPES[network], **chosen, seed=seed, bfloat16=bfloat16)
    path = Path(output or f"{network}.safetensors")
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(
            f"{path} exists; choose another file for -o, or replace a file with --overwrite"
        )
    list_images(Path(data))
    keep_freed_memory()
    from edgedefense.training.super_resolution import train_sr

    record = train_sr(network, Path(data), path, recipe, progress, optional_path(start_from))
    return {"network": network, "weights": str(path), **record}


def psnr(
    network: str, data: AnyPath, *, weights: AnyPath | None = None, progress: Progress = no_progress
) -> dict[str, Any]:
    """Mean PSNR in dB of an SR network at restoring a folder's photos from half their size."""
    require_known("SR network", network, SR_NETWORKS)
    photos = list_images(Path(data))
    from edgedefense.networks.super_resolution import load_sr
    from edgedefense.training.psnr import mean_psnr

    luma, rgb = mean_psnr(load_sr(network, optional_path(weights)), photos, progress)
    return {"network": network, "images": len(photos), "psnr_y": luma, "psnr_rgb": rgb}
