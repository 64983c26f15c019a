"""MobileNet-V2 (Sandler et al., arXiv 1801.04381), with timm's weight names."""

from keras import layers

from edgedefense.networks.pretrained import Checkpoint, Tensor, convolution, logits

_BLOCKS_AND_STRIDE = [(2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)]


def mobilenet_v2(x: Tensor, checkpoint: Checkpoint) -> Tensor:
    x = convolution(x, checkpoint, "conv_stem", "bn1", stride=2, activation="relu6")
    x = convolution(x, checkpoint, "blocks.0.0.conv_dw", "blocks.0.0.bn1", activation="relu6")
    x = convolution(x, checkpoint, "blocks.0.0.conv_pw", "blocks.0.0.bn2", activation=None)
    for stage, (blocks, stride) in enumerate(_BLOCKS_AND_STRIDE, 1):
        x = _bottleneck(x, checkpoint, f"blocks.{stage}.0", stride)
        for index in range(1, blocks):
            branch = _bottleneck(x, checkpoint, f"blocks.{stage}.{index}", 1)
            x = layers.Add(name=f"blocks_{stage}_{index}_add")([x, branch])
    x = convolution(x, checkpoint, "conv_head", "bn2", activation="relu6")
    return logits(x, checkpoint, "classifier")


def _bottleneck(x: Tensor, checkpoint: Checkpoint, block: str, stride: int) -> Tensor:
    x = convolution(x, checkpoint, f"{block}.conv_pw", f"{block}.bn1", activation="relu6")
    x = convolution(
        x, checkpoint, f"{block}.conv_dw", f"{block}.bn2", stride=stride, activation="relu6"
    )
    return convolution(x, checkpoint, f"{block}.conv_pwl", f"{block}.bn3", activation=None)
