"""The `Backend` on JAX, which is for GPUs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import keras

# A GPU would round float32 products to 10 bits, which the rounds of Muon magnify.
jax.config.update("jax_default_matmul_precision", "float32")


def has_gpu() -> bool:
    return jax.default_backend() != "cpu"


def prefers_bfloat16() -> bool:
    return has_gpu()


def compiled(
    function: Callable[..., Any], variables: Sequence[keras.Variable]
) -> Callable[..., Any]:
    def pure(values: list[Any], *arguments: Any) -> tuple[Any, dict[int, Any]]:
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            before = [scope.get_current_value(each) for each in variables]
            result = function(*arguments)
        after = map(scope.get_current_value, variables)
        return result, {n: new for n, new in enumerate(after) if new is not before[n]}

    jitted = cache(lambda constants: jax.jit(pure, static_argnums=constants))

    def call(*arguments: Any) -> Any:
        constants = tuple(n for n, each in enumerate(arguments, 1) if isinstance(each, int))
        result, assigned = jitted(constants)([each.value for each in variables], *arguments)
        for number, value in assigned.items():
            variables[number].assign(value)
        return result

    return call


def slope(loss_of: Callable[[Any], Any], images: Any) -> Any:
    return jax.lax.stop_gradient(jax.grad(lambda x: loss_of(x).sum())(images))


def gradients(
    loss: Callable[[], tuple[Any, Any]], weights: Sequence[keras.Variable]
) -> tuple[Any, ...]:
    def loss_at(values: list[Any]) -> tuple[Any, Any]:
        for weight, value in zip(weights, values, strict=True):
            weight.assign(value)  # only within the scope of `compiled`
        return loss()

    values = [each.value for each in weights]
    (value, other), found = jax.value_and_grad(loss_at, has_aux=True)(values)
    for weight, before in zip(weights, values, strict=True):
        weight.assign(before)
    return value, other, found


def normalised(x: Any, gain: Any, offset: Any, epsilon: float) -> Sequence[Any]:
    wide = x.astype("float32")
    mean, variance = wide.mean((0, 1, 2)), wide.var((0, 1, 2))
    result = (wide - mean) * (gain * jax.lax.rsqrt(variance + epsilon)) + offset
    return result.astype(x.dtype), mean, variance


def quicker_convolution(layer: keras.Layer, x: Any, kernel: Any) -> None:
    return None


def quick(model: keras.Model, stand_ins: dict[str, keras.Layer]) -> Callable[..., Any]:
    return keras.models.clone_model(
        model, clone_function=lambda each: stand_ins.get(each.name, each)
    )
