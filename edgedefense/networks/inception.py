"""Inception-V3 (Szegedy et al., arXiv 1512.00567), with torchvision's weight names."""

from keras import layers

from edgedefense.networks.pretrained import Checkpoint, Tensor, convolution, logits


class _Block:
    """The layers whose weights share a prefix. Kernel sizes come from the weights."""

    def __init__(self, checkpoint: Checkpoint, prefix: str = "") -> None:
        self._checkpoint, self._prefix = checkpoint, prefix
        self._name = prefix.replace(".", "_")

    def layer(self, x: Tensor, name: str, stride: int = 1, padded: bool = True) -> Tensor:
        names = f"{self._prefix}{name}.conv", f"{self._prefix}{name}.bn"
        return convolution(x, self._checkpoint, *names, stride=stride, padded=padded, epsilon=1e-3)

    def chain(self, x: Tensor, branch: str, length: int) -> Tensor:
        for index in range(1, length + 1):
            x = self.layer(x, f"{branch}_{index}")
        return x

    def halving(self, x: Tensor, name: str) -> Tensor:
        return self.layer(x, name, stride=2, padded=False)

    def mixed(self, x: Tensor, *branches: Tensor) -> Tensor:
        # PyTorch counts the padding in the average; Keras's "same" does not.
        padded = layers.ZeroPadding2D(1, name=f"{self._name}pool_pad")(x)
        pooled = layers.AveragePooling2D(3, 1, name=f"{self._name}pool")(padded)
        return self._join(self.layer(x, "branch1x1"), *branches, self.layer(pooled, "branch_pool"))

    def reduced(self, x: Tensor, *branches: Tensor) -> Tensor:
        return self._join(*branches, layers.MaxPooling2D(3, 2, name=f"{self._name}pool")(x))

    def _join(self, *branches: Tensor) -> Tensor:
        return layers.Concatenate(name=f"{self._name}join")(list(branches))


def inception_v3(x: Tensor, checkpoint: Checkpoint) -> Tensor:
    stem = _Block(checkpoint)
    x = stem.layer(stem.halving(x, "Conv2d_1a_3x3"), "Conv2d_2a_3x3", padded=False)
    x = layers.MaxPooling2D(3, 2, name="pool1")(stem.layer(x, "Conv2d_2b_3x3"))
    x = stem.layer(stem.layer(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", padded=False)
    x = layers.MaxPooling2D(3, 2, name="pool2")(x)
    for letter in "bcd":
        block = _Block(checkpoint, f"Mixed_5{letter}.")
        x = block.mixed(x, block.chain(x, "branch5x5", 2), block.chain(x, "branch3x3dbl", 3))
    block = _Block(checkpoint, "Mixed_6a.")
    deep = block.halving(block.chain(x, "branch3x3dbl", 2), "branch3x3dbl_3")
    x = block.reduced(x, block.halving(x, "branch3x3"), deep)
    for letter in "bcde":
        block = _Block(checkpoint, f"Mixed_6{letter}.")
        x = block.mixed(x, block.chain(x, "branch7x7", 3), block.chain(x, "branch7x7dbl", 5))
    block = _Block(checkpoint, "Mixed_7a.")
    deep = block.halving(block.chain(x, "branch7x7x3", 3), "branch7x7x3_4")
    x = block.reduced(x, block.halving(block.chain(x, "branch3x3", 1), "branch3x3_2"), deep)
    for letter in "bc":
        block = _Block(checkpoint, f"Mixed_7{letter}.")
        shallow, deep = block.chain(x, "branch3x3", 1), block.chain(x, "branch3x3dbl", 2)
        forks = [(shallow, "branch3x3_2"), (deep, "branch3x3dbl_3")]
        x = block.mixed(x, *(block.layer(y, name + side) for y, name in forks for side in "ab"))
    return logits(x, checkpoint, "fc")
