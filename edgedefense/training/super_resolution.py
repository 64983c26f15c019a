"""Training an SR network: L1 on patches."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from edgedefense.catalog import Recipe
from edgedefense.errors import JobError
from edgedefense.files import sha256_of
from edgedefense.networks.sesr import collapse, expand
from edgedefense.networks.subpixel import CLIP, PACKED_CHANNELS
from edgedefense.networks.super_resolution import load_sr, named_weights, untrained_sr
from edgedefense.progress import Progress
from edgedefense.training.loop import fit
from edgedefense.training.patches import Patches, training_photos
from edgedefense.weights_file import Weights, load_weights, save_weights

_HALF_PRECISION_FROM = 1_000_000  # weights; halves EDSR's file


def train_sr(
    network: str,
    data: Path,
    output: Path,
    recipe: Recipe,
    progress: Progress,
    start_from: Path | None = None,
) -> dict[str, Any]:
    photos = training_photos(data)
    patches = Patches(photos, progress)
    model = _model_to_train(network, recipe)
    if start_from:
        expand(load_sr(network, start_from), model)
    # Clipped pixels would have no gradient, and shuffling the target is cheaper than the output.
    unclipped = keras.Model(model.input, model.get_layer(CLIP).input)

    def loss_of(lows: tf.Tensor, highs: tf.Tensor) -> tf.Tensor:
        predicted = tf.cast(unclipped(tf.cast(lows, tf.float32) / 255), tf.float32)
        if predicted.shape[-1] == PACKED_CHANNELS:
            highs = tf.nn.space_to_depth(highs, 2)
        return tf.reduce_mean(tf.abs(predicted - tf.cast(highs, tf.float32) / 255))

    checkpoint = output.with_suffix(".checkpoint.safetensors")
    record = fit(
        network,
        model.trainable_weights,
        loss_of,
        patches.batch,
        recipe=recipe,
        sources={
            "data_sha256": patches.sha256,
            "start_sha256": start_from and sha256_of(start_from),
        },
        checkpoint=checkpoint,
        progress=progress,
    )
    if record["loss_curve"][-1] > 2 * record["loss_curve"][0]:
        checkpoint.unlink(missing_ok=True)
        raise JobError("training diverged, so no weights were written; try a lower --rate")
    record["photos"] = len(photos)
    if start_from:
        record["earlier"] = load_weights(start_from, network).training
    deployed = untrained_sr(network)
    collapse(model, deployed)
    stored_as = np.float16 if deployed.count_params() > _HALF_PRECISION_FROM else np.float32
    arrays = {key: w.numpy().astype(stored_as) for key, w in named_weights(deployed).items()}
    save_weights(output, Weights(network, arrays, record))
    checkpoint.unlink(missing_ok=True)
    return record


def _model_to_train(network: str, recipe: Recipe) -> keras.Model:
    keras.utils.set_random_seed(recipe.seed)
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if recipe.bfloat16 else "float32")
    try:
        return untrained_sr(network, expanded=True)
    finally:
        keras.config.set_dtype_policy(policy)
