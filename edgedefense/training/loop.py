"""The training loop. A step depends only on the seed and its number, so a run resumes exactly."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from edgedefense.catalog import Recipe
from edgedefense.errors import InputError, JobError
from edgedefense.progress import Progress
from edgedefense.training.soap import Soap
from edgedefense.weights_file import Weights, load_weights, save_weights

_WARM_UP_STEPS = 100
_STEPS_PER_BASIS = 25
_SECONDS_PER_CHECKPOINT = 30
_CURVE_POINTS = 10


def fit(
    network: str,
    weights: Sequence[keras.Variable],
    loss_of: Callable[..., tf.Tensor],
    draw_batch: Callable[[int, np.random.Generator], tuple[np.ndarray, ...]],
    *,
    recipe: Recipe,
    sources: dict[str, Any],
    checkpoint: Path,
    progress: Progress,
) -> dict[str, Any]:
    """Train `weights` in place. Returns the settings, the time taken and the loss curve.

    `sources` identifies the run's inputs, so that another run's checkpoint is not resumed.
    """
    optimizer = Soap(weights)
    losses = tf.Variable(tf.zeros(recipe.steps))
    state = [*weights, *optimizer.variables, losses]
    settings = {**asdict(recipe), **sources}
    done, seconds = _resume(checkpoint, network, settings, state) if checkpoint.exists() else (0, 0)

    @tf.function
    def take_step(batch: tuple[tf.Tensor, ...], step: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = loss_of(*batch)
        count = tf.cast(step + 1, tf.float32)
        rate = (
            recipe.rate * tf.minimum(count / _WARM_UP_STEPS, 1) * (1 - (count - 1) / recipe.steps)
        )
        optimizer.apply(tape.gradient(loss, weights), rate, count)
        losses.scatter_nd_update([[step]], [loss])
        return loss

    saved_at = time.monotonic()
    for step in range(done, recipe.steps):
        batch = draw_batch(recipe.batch, np.random.default_rng([recipe.seed, step]))
        if not np.isfinite(take_step(batch, np.int32(step))):
            checkpoint.unlink(missing_ok=True)
            raise JobError(f"training diverged at step {step + 1}; try a lower --rate")
        if step % _STEPS_PER_BASIS == 0:
            optimizer.refresh_bases()
        if (unsaved := time.monotonic() - saved_at) > _SECONDS_PER_CHECKPOINT:
            seconds, saved_at = seconds + unsaved, saved_at + unsaved
            arrays = {str(index): variable.numpy() for index, variable in enumerate(state)}
            position = {"settings": settings, "done": step + 1, "seconds": seconds}
            save_weights(checkpoint, Weights(network, arrays, position))
        progress(f"training {network}", step + 1, recipe.steps)

    parts = np.array_split(losses.numpy(), min(_CURVE_POINTS, recipe.steps))
    return {
        **settings,
        "seconds": round(seconds + time.monotonic() - saved_at),
        "loss_curve": [round(float(part.mean()), 6) for part in parts],
    }


def _resume(
    checkpoint: Path, network: str, settings: dict[str, Any], state: list[tf.Variable]
) -> tuple[int, float]:
    saved = load_weights(checkpoint, network)
    before = saved.training.get("settings", {})
    if changed := [key for key in settings if before.get(key) != settings[key]]:
        raise InputError(
            f"{checkpoint} is an unfinished run with other settings ({', '.join(changed)}); "
            "repeat that run's command, choose another -o, or delete the checkpoint"
        )
    for index, variable in enumerate(state):
        variable.assign(saved.arrays[str(index)])
    return saved.training["done"], saved.training["seconds"]
