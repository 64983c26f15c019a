"""What a classifier's file is and whether it will build, found without loading TensorFlow."""

from pathlib import Path
from typing import cast

import msgspec

from edgedefense.builds.emulation_gaps import layers_not_emulated
from edgedefense.networks.file_facts import check_model_file, facts_of
from edgedefense.networks.keras_file import KerasFile, open_keras
from edgedefense.networks.tflite.graph import Graph
from edgedefense.networks.tflite.reading import read_tflite
from edgedefense.specs.classifier import TFLITE, read_card
from edgedefense.specs.input_range import as_options, likely_options
from edgedefense.specs.results import InspectResult, Obstacle
from edgedefense.specs.target import Target
from edgedefense.support.files import sha256_of
from edgedefense.support.sizes import as_text
from edgedefense.toolchain.memory_plan import plan_memory
from edgedefense.toolchain.vela import compile_for_npu

# What the NPU runs of a float model, to judge by the kind of each layer alone.
_OPERATORS = """
ADD AVERAGE_POOL_2D CAST CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE EXP EXPAND_DIMS
FULLY_CONNECTED HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG
PAD PRELU QUANTIZE REDUCE_MAX RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESHAPE RESIZE_NEAREST_NEIGHBOR
SLICE SPLIT SPLIT_V SQUEEZE STRIDED_SLICE SUB TANH TRANSPOSE TRANSPOSE_CONV
"""
_KERAS_LAYERS = """
Activation Add AlphaDropout Average AveragePooling2D BatchNormalization Cast CenterCrop Clip
Concatenate Conv2D Conv2DTranspose Cropping2D Dense DepthwiseConv2D Dropout Flatten
GaussianDropout GaussianNoise GlobalAveragePooling2D GlobalMaxPooling2D Identity InputLayer
LeakyReLU LogSoftmax MaxPooling2D Maximum Mean Minimum Multiply Normalization PReLU Permute ReLU
Relu Relu6 Rescaling Reshape Resizing SeparableConv2D Sigmoid Softmax SpatialDropout2D Subtract
TFOpLambda Transpose TrueDivide UpSampling2D ZeroPadding2D
"""
_ACTIVATIONS = """
hard_sigmoid hard_silu hard_swish leaky_relu linear log_softmax relu relu6 sigmoid silu softmax
swish tanh
"""
_BY_KIND, _UNKNOWN = "the kinds of its layers", "the NPU is not known to run it"


def inspect_file(path: Path, target: Target) -> InspectResult:
    check_model_file(path)
    names, span, judged_by = None, None, _BY_KIND
    if path.suffix.lower() == TFLITE:
        facts, graph = facts_of(path, sha256_of(path)), read_tflite(path).graph
        shape, span, metadata = facts.shape, facts.quantized_for, facts.metadata
        names, likely = (
            metadata.class_names,
            likely_options(span) if span else _by_gain(facts.input_gain),
        )
        if metadata.mean and metadata.std:
            likely = as_options((0, 255), metadata.mean, metadata.std)
        kind = f"{'an 8-bit' if facts.is_int8 else 'a float'} TFLite model"
        if facts.is_int8:
            obstacles, judged_by = _found_by_vela(graph, target), f"Vela, for {target.name}"
        else:
            obstacles = [
                Obstacle(
                    layer=graph.name(each.outputs[0]), operator=graph.kind(each), reason=_UNKNOWN
                )
                for each in graph.operators
                if graph.kind(each) not in _OPERATORS.split()
            ]
    else:
        file, likely = open_keras(path), None
        shape, kind, obstacles = (
            file.shape(),
            f"a Keras {file.version} model",
            _unknown_layers(file),
        )
        scales = [
            layer["config"]["scale"]
            for layer in file.layers()
            if layer["class_name"] == "Rescaling"
        ]
        if card := read_card(path):
            names, likely = (
                card.classifier.at(path).class_names,
                as_options(card.classifier.input_range),
            )
        elif scales and isinstance(scales[0], float):
            likely = _by_gain(scales[0])
    return InspectResult(
        file=str(path),
        kind=kind,
        input_size=as_text(shape.size) if shape.size else None,
        channels=shape.channels,
        is_channels_first=shape.is_channels_first,
        quantized_for=list(span) if span else None,
        likely_options=likely,
        classes=shape.classes if shape.outputs else None,
        class_names=list(names) if names else None,
        will_build=not obstacles,
        judged_by=judged_by,
        obstacles=obstacles,
    )


def _by_gain(gain: float) -> str | None:
    return as_options((0, 255)) if gain < 0.1 else None


def _unknown_layers(file: KerasFile) -> list[Obstacle]:
    found = []
    for layer in file.layers():
        kind, activation = layer["class_name"], layer["config"].get("activation") or "linear"
        is_known = kind in _KERAS_LAYERS.split() or kind.startswith("Random")
        if not (is_known and activation in _ACTIVATIONS.split()):
            operator = str(activation)[:40] if is_known else kind
            found.append(
                Obstacle(layer=layer["config"]["name"], operator=operator, reason=_UNKNOWN)
            )
    return found


def _found_by_vela(graph: Graph, target: Target) -> list[Obstacle]:
    compiled = compile_for_npu(graph.to_bytes(), target)
    found = [cast(Obstacle, msgspec.to_builtins(each)) for each in compiled.cpu_operators]
    if compiled.sram_bytes > target.memory["sram"].size and not found:
        compiled = plan_memory(graph.to_bytes(), target).compiled
    for name, needed in (("sram", compiled.sram_bytes), ("flash", compiled.flash_bytes)):
        if needed > (size := target.memory[name].size):
            reason = f"it needs {needed:,} bytes of {name} but has {size:,}"
            found.append(Obstacle(layer="(all)", operator="", reason=reason))
    return found + ([] if compiled.cpu_operators else layers_not_emulated(graph, compiled, target))
