"""What hardening needs of the library under Keras. All else in it is written with `keras.ops`."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Protocol, cast

import keras

Variables = Sequence[keras.Variable]


class Backend(Protocol):
    def has_gpu(self) -> bool: ...

    def prefers_bfloat16(self) -> bool: ...

    def compiled(self, function: Callable[..., Any], variables: Variables) -> Callable[..., Any]:
        """It may read and assign `variables`. Each value of an int argument compiles it anew."""

    def slope(self, loss_of: Callable[[Any], Any], images: Any) -> Any:
        """The gradient of the losses' sum, which nothing is differentiated through in turn."""

    def gradients(self, loss: Callable[[], tuple[Any, Any]], weights: Variables) -> tuple[Any, ...]:
        """`loss` also returns something else. This returns both, and then the gradients."""

    def normalised(self, x: Any, gain: Any, offset: Any, epsilon: float) -> Sequence[Any]:
        """By the batch's own mean and variance, which follow the result."""

    def quicker_convolution(self, layer: keras.Layer, x: Any, kernel: Any) -> Any:
        """The layer's, with that kernel and no bias, or None if Keras's own is as quick."""

    def quick(self, model: keras.Model, stand_ins: dict[str, keras.Layer]) -> Callable[..., Any]:
        """The model with those layers replaced, by name."""


backend = cast(Backend, import_module(f"{__name__}.on_{keras.backend.backend()}"))
