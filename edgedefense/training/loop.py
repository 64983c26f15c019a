"""The training loop. A step depends only on the seed and its number, so a run resumes exactly."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

import numpy as np
import tensorflow as tf

from edgedefense.errors import JobError
from edgedefense.networks.concurrent_graph import ConcurrentGraph
from edgedefense.specs.catalog import Recipe
from edgedefense.specs.weights_file import TrainingRecord
from edgedefense.support.parallel import in_parallel
from edgedefense.support.progress import Progress
from edgedefense.training.checkpoint import Checkpoint
from edgedefense.training.soap import Soap

_WARM_UP_STEPS = 100
_STEPS_PER_BASIS = 25
_CURVE_POINTS = 10


@dataclass(frozen=True)
class Problem:
    """A batch comes in `parts`, which are drawn and differentiated side by side on the cores."""

    name: str
    weights: Sequence[tf.Variable]
    loss_of: Callable[..., tf.Tensor]
    draw_part: Callable[[np.random.Generator], tuple[np.ndarray, ...]]
    sources: TrainingRecord  # identifies the inputs, so that another run is not resumed
    parts: int = 1
    gradient_limit: float | None = None  # on the length of each part's gradient
    other_state: Sequence[tf.Variable] = ()
    rotates: bool = True  # SOAP, or else plain Adam


def fit(problem: Problem, recipe: Recipe, checkpoint: Path, progress: Progress) -> TrainingRecord:
    """Train the weights in place. Returns the settings, the time taken and the loss curve."""
    optimizer = Soap(problem.weights, rotates=problem.rotates)
    losses = tf.Variable(tf.zeros(recipe.steps))
    state = [*problem.weights, *optimizer.variables, losses, *problem.other_state]
    settings = cast(TrainingRecord, {**asdict(recipe), **problem.sources})
    saved = Checkpoint(checkpoint, problem.name, settings, state)

    @ConcurrentGraph
    def differentiate(*part: tf.Tensor) -> list[tf.Tensor]:
        loss = problem.loss_of(*part)
        # Not a GradientTape, which would pass over a frozen model's quicker gradients.
        gradients = tf.gradients(loss, list(problem.weights), unconnected_gradients="zero")
        if problem.gradient_limit:
            gradients, _ = tf.clip_by_global_norm(gradients, problem.gradient_limit)
        return [loss, *gradients]

    @tf.function(autograph=False)
    def descend(parts: list[list[tf.Tensor]], step: tf.Tensor) -> tf.Tensor:
        loss, *gradients = (tf.add_n(each) / len(parts) for each in zip(*parts, strict=True))
        count = tf.cast(step + 1, tf.float32)
        warmth = tf.minimum(count / _WARM_UP_STEPS, 1)
        optimizer.apply(gradients, recipe.rate * warmth * (1 - (count - 1) / recipe.steps), count)
        losses.scatter_nd_update([[step]], [loss])
        return loss

    def part_of(seed: list[int]) -> list[tf.Tensor]:
        return differentiate(*problem.draw_part(np.random.default_rng(seed)))

    for step in range(saved.resume(), recipe.steps):
        seeds = ([recipe.seed, step, part] for part in range(problem.parts))
        if not np.isfinite(descend(list(in_parallel(part_of, seeds)), np.int32(step))):
            checkpoint.unlink(missing_ok=True)
            raise JobError(f"training diverged at step {step + 1}; try a lower --rate")
        if step % _STEPS_PER_BASIS == 0:
            optimizer.refresh_bases()
        saved.keep(step + 1, is_last=step + 1 == recipe.steps)
        progress(f"training {problem.name}", step + 1, recipe.steps)

    parts = np.array_split(losses.numpy(), min(_CURVE_POINTS, recipe.steps))
    return {
        **settings,
        "seconds": round(saved.seconds),
        "first_loss": round(float(losses[0]), 6),
        "loss_curve": [round(float(part.mean()), 6) for part in parts],
    }


def require_progress(record: TrainingRecord, checkpoint: Path) -> None:
    """A run can blow up and settle on a finite but useless network."""
    if record["loss_curve"][-1] > 2 * min(record["first_loss"], record["loss_curve"][0]):
        checkpoint.unlink(missing_ok=True)
        raise JobError("training diverged, so no weights were written; try a lower --rate")
