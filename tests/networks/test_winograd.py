import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import randomise

from edgedefense.networks import winograd
from edgedefense.networks.frozen import frozen


@pytest.mark.parametrize("size", [(4, 4), (8, 8), (5, 11), (7, 4), (16, 6), (12, 15)])
def test_it_is_tensorflows_convolution_and_so_are_its_gradients(size):
    random = np.random.default_rng(0)
    image, kernel = (
        tf.constant(random.normal(size=shape), tf.float32)
        for shape in [(3, *size, 5), (3, 3, 5, 2)]
    )
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([image, kernel])
        ours = winograd.convolved(image, winograd.spread(kernel, image.shape))
        theirs = tf.nn.conv2d(image, kernel, 1, "SAME")
        found = [[each, each**2] for each in (ours, theirs)]
    found = [[value, *tape.gradient(loss, [image, kernel])] for value, loss in found]
    for one, other in zip(*found, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4 * np.abs(other).max())


@pytest.mark.parametrize(
    "change", [{}, {"strides": 2}, {"padding": "valid"}, {"dilation_rate": 2}, {"kernel_size": 5}]
)
def test_it_stands_in_only_for_what_it_computes(change, monkeypatch):
    monkeypatch.setattr("edgedefense.networks.quick_layers.prefers_bfloat16", lambda: False)
    layer = keras.layers.Conv2D(32, **{"kernel_size": 3, "padding": "same"} | change)
    model = randomise(keras.Model(image := keras.Input((8, 6, 32)), layer(image)))
    images = np.random.default_rng(0).random((2, 8, 6, 32), np.float32)
    assert winograd.suits(layer, images.shape) == (not change)
    rough = tf.function(frozen(model, is_rough=True), autograph=False)
    np.testing.assert_allclose(rough(images), model(images), atol=1e-3)
