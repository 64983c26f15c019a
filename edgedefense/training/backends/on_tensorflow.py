"""The `Backend` on TensorFlow, which is the quicker one on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from edgedefense.networks import winograd
from edgedefense.networks.concurrent_graph import ConcurrentGraph
from edgedefense.networks.frozen import quick_gradients
from edgedefense.networks.quick_layers import prefers_bfloat16 as prefers_bfloat16
from edgedefense.networks.quick_layers import with_quick_layers


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def compiled(function: Callable[..., Any], _: Sequence[keras.Variable]) -> Callable[..., Any]:
    return ConcurrentGraph(function)


def slope(loss_of: Callable[[Any], Any], images: Any) -> Any:
    return tf.stop_gradient(tf.gradients(loss_of(images), images, unconnected_gradients="zero")[0])


def gradients(
    loss: Callable[[], tuple[Any, Any]], weights: Sequence[keras.Variable]
) -> tuple[Any, ...]:
    value, other = loss()
    found = tf.gradients(value, [each.value for each in weights], unconnected_gradients="zero")
    return value, other, found


def normalised(x: Any, gain: Any, offset: Any, epsilon: float) -> Sequence[Any]:
    """TensorFlow's own is one pass over the tensor, where Keras's is several."""
    return tf.compat.v1.nn.fused_batch_norm(x, gain, offset, epsilon=epsilon)


def quicker_convolution(layer: keras.Layer, x: Any, kernel: Any) -> Any:
    if x.dtype != tf.float32 or not winograd.suits(layer, x.shape):
        return None
    return winograd.convolved(x, winograd.spread(kernel, x.shape))


def quick(model: keras.Model, stand_ins: dict[str, keras.Layer]) -> Callable[..., Any]:
    clone = keras.models.clone_model(
        with_quick_layers(model), clone_function=lambda each: stand_ins.get(each.name, each)
    )

    def call(inputs: Any, *, training: bool) -> Any:
        with quick_gradients():
            return clone(inputs, training=training)

    return call
