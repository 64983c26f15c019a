import keras
import numpy as np
import pytest
from keras import layers

from edgedefense.networks.tflite.graph import Graph
from edgedefense.networks.tflite.litert import LiteRt
from edgedefense.simulators.direct import to_int8
from edgedefense.toolchain.conversion import lowered
from edgedefense.toolchain.quantization import quantize
from edgedefense.training.classifier_file import layer_ranges


@pytest.mark.parametrize("classes", [2, 5])
def test_calibrating_on_duller_photos_clips_nothing_that_training_reached(classes):
    keras.utils.set_random_seed(0)
    x = layers.ReLU(6)(layers.Conv2D(8, 3)(image := keras.Input((16, 16, 3))))
    x = keras.ops.relu(x + layers.Conv2D(8, 3, padding="same")(x))
    model = keras.Model(image, layers.Dense(classes)(layers.GlobalAveragePooling2D()(x)))
    frames = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3), dtype=np.uint8)
    highest = np.max(model(inputs := frames / np.float32(255)), axis=1)

    def error(trained):
        int8 = quantize(lowered(None, model, (16, 16)), frames // 4, trained=trained)
        scale, zero_point = (graph := Graph(int8)).grid(graph.output)
        found = (LiteRt(int8).on_each(to_int8(frames)).max(axis=1) - np.float32(zero_point)) * scale
        return np.abs(found / highest - 1).max()

    assert error(None) > 0.3
    assert error(layer_ranges(model, [inputs])) < 0.05
