import keras
import numpy as np
import pytest
from keras import layers

from edgedefense.networks.tflite.graph import Code, Graph
from edgedefense.networks.tflite.litert import LiteRt
from edgedefense.simulators.direct import to_int8
from edgedefense.toolchain.conversion import lowered
from edgedefense.toolchain.quantization import quantize
from edgedefense.training.classifier_file import layer_ranges

FRAMES = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3), dtype=np.uint8)


def residual(classes):
    keras.utils.set_random_seed(0)
    x = layers.ReLU(6)(layers.Conv2D(8, 3)(image := keras.Input((16, 16, 3))))
    x = keras.ops.relu(x + layers.Conv2D(8, 3, padding="same")(x))
    return keras.Model(image, layers.Dense(classes)(layers.GlobalAveragePooling2D()(x)))


@pytest.mark.parametrize("classes", [2, 5])
def test_calibrating_on_duller_photos_clips_nothing_that_training_reached(classes):
    model = residual(classes)
    highest = np.max(model(inputs := FRAMES / np.float32(255)), axis=1)

    def error(trained):
        int8 = quantize(lowered(None, model, (16, 16)), FRAMES // 4, trained=trained)
        scale, zero_point = (graph := Graph(int8)).grid(graph.output)
        found = (LiteRt(int8).on_each(to_int8(FRAMES)).max(axis=1) - np.float32(zero_point)) * scale
        return np.abs(found / highest - 1).max()

    assert error(None) > 0.3
    assert error(layer_ranges(model, [inputs])) < 0.05


def test_only_the_users_photos_widen_what_training_reached():
    record = layer_ranges(model := residual(5), [FRAMES / np.float32(4 * 255)])
    *_, (_, pooled) = record["input_ranges"].values()

    def reach(trained, are_users):
        whole = lowered(None, model, (16, 16))
        graph = Graph(quantize(whole, FRAMES, trained=trained, are_users=are_users))
        return graph.span(graph.operators[-1].inputs[0])[1]

    assert reach(record, False) == pytest.approx(pooled, rel=0.01)
    assert reach(record, True) == reach({"ranges": record["ranges"]}, False) > 2 * pooled


@pytest.mark.parametrize(("activation", "lowest"), [("silu", -6), ("hard_silu", -3)])
def test_a_flat_tail_takes_no_levels(activation, lowest):
    keras.utils.set_random_seed(0)
    steep = keras.initializers.RandomNormal(stddev=3)
    x = layers.Conv2D(8, 3, kernel_initializer=steep)(image := keras.Input((16, 16, 3)))
    pooled = layers.GlobalAveragePooling2D()(layers.Activation(activation)(x))
    model = keras.Model(image, layers.Dense(3)(pooled))
    graph = Graph(quantize(lowered(None, model, (16, 16)), FRAMES))
    assert np.min(keras.Model(image, x)(FRAMES / np.float32(255))) < 3 * lowest
    assert graph.span(graph.operators[0].outputs[0])[0] == pytest.approx(lowest, abs=0.2)


@pytest.mark.parametrize(("bounds", "clamps"), [((-4, 3), 0), ((-0.5, 900), 0), ((1, 3), 1)])
def test_a_clip_after_a_layer_becomes_its_range_if_that_holds_zero(bounds, clamps):
    keras.utils.set_random_seed(0)
    steep = keras.initializers.RandomNormal(stddev=3)
    x = layers.Conv2D(8, 3, kernel_initializer=steep)(image := keras.Input((16, 16, 3)))
    pooled = layers.GlobalAveragePooling2D()(keras.ops.clip(x, *map(float, bounds)))
    model, inputs = keras.Model(image, layers.Dense(3)(pooled)), FRAMES / np.float32(255)
    exact = np.array(model(inputs))
    for trained in (None, layer_ranges(model, [inputs])):
        graph = Graph(int8 := quantize(lowered(None, model, (16, 16)), FRAMES, trained=trained))
        assert (
            sum(graph.code(op) in (Code.MINIMUM, Code.MAXIMUM) for op in graph.operators) == clamps
        )
        scale, zero_point = graph.grid(graph.output)
        found = (LiteRt(int8).on_each(to_int8(FRAMES)) - np.float32(zero_point)) * scale
        np.testing.assert_allclose(found.max(axis=1), exact.max(axis=1), atol=0.04 * np.ptp(exact))
