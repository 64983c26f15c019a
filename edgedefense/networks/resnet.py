"""ResNet-50 (He et al., arXiv 1512.03385), as torchvision has it: strides in the 3 x 3 layers."""

from keras import layers

from edgedefense.networks.pretrained import Checkpoint, Tensor, convolution, logits

_BLOCKS_AND_STRIDE = [(3, 1), (4, 2), (6, 2), (3, 2)]


def resnet_50(x: Tensor, checkpoint: Checkpoint) -> Tensor:
    x = convolution(x, checkpoint, "conv1", "bn1", stride=2)
    x = layers.ZeroPadding2D(1, name="maxpool_pad")(x)  # after ReLU, zero never wins
    x = layers.MaxPooling2D(3, 2, name="maxpool")(x)
    for stage, (blocks, stride) in enumerate(_BLOCKS_AND_STRIDE, 1):
        for index in range(blocks):
            x = _bottleneck(x, checkpoint, f"layer{stage}.{index}", 1 if index else stride)
    return logits(x, checkpoint, "fc")


def _bottleneck(x: Tensor, checkpoint: Checkpoint, block: str, stride: int) -> Tensor:
    branch = convolution(x, checkpoint, f"{block}.conv1", f"{block}.bn1")
    branch = convolution(branch, checkpoint, f"{block}.conv2", f"{block}.bn2", stride=stride)
    branch = convolution(branch, checkpoint, f"{block}.conv3", f"{block}.bn3", activation=None)
    if block.endswith(".0"):
        names = f"{block}.downsample.0", f"{block}.downsample.1"
        x = convolution(x, checkpoint, *names, stride=stride, activation=None)
    name = block.replace(".", "_")
    return layers.ReLU(name=f"{name}_relu")(layers.Add(name=f"{name}_add")([branch, x]))
