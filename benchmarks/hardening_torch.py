"""The PyTorch side of hardening.py. It runs in its own environment and imports no edgedefense."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

EPS, BATCH = 8 / 255, 256
STRIDED = ("stem", "stage2", "stage3")


class Small(nn.Module):
    """The network of edgedefense/networks/small.py, with or without its normalisation."""

    def __init__(self, stored, *, normalised):
        super().__init__()
        self.parts = nn.ModuleDict()
        for name in (key.removesuffix(".weight") for key in stored if key.endswith(".weight")):
            kernel, bias = (torch.tensor(stored[f"{name}.{kind}"]) for kind in ("weight", "bias"))
            if kernel.ndim == 2:
                self.last = nn.Linear(*kernel.shape)
                self.last.load_state_dict({"weight": kernel.T, "bias": bias})
                continue
            is_strided = name in STRIDED  # TensorFlow then pads only below and on the right
            layer = nn.Conv2d(*kernel.shape[2:], 3, 1 + is_strided, int(not is_strided))
            layer.load_state_dict({"weight": kernel.permute(3, 2, 0, 1), "bias": bias})
            self.parts[name] = nn.Sequential(
                *[nn.ZeroPad2d((0, 1, 0, 1))] * is_strided,
                layer,
                *[nn.BatchNorm2d(len(bias))] * normalised,
                *[nn.Hardtanh(*each) for each in stored["clips"][:1].tolist()],
                nn.SiLU(),
            )

    def forward(self, x):
        parts = self.parts
        x = parts["stage1"](parts["stem"](x))
        for name in ("stage2", "stage3"):
            x = parts[name](x)
            x = x + parts[f"{name}_b"](parts[f"{name}_a"](x))
        return self.last(x.mean((2, 3)))


def attack(stored, images, labels):
    from pyautoattack import AutoAttack

    network = Small(stored, normalised=False).eval().requires_grad_(False)
    np.testing.assert_allclose(network(images[:8]), stored["logits"], atol=1e-3)
    started = time.perf_counter()
    attacked, _ = AutoAttack(network, eps=EPS, seed=0).run_standard_evaluation(images, labels)
    seconds = time.perf_counter() - started
    clean, left = (int((network(each).argmax(1) == labels).sum()) for each in (images, attacked))
    return {"clean": clean, "left": left, "seconds": seconds}


def epoch(stored, images, labels):
    from art.defences.trainer import AdversarialTrainerFBFPyTorch
    from art.estimators.classification import PyTorchClassifier

    def seconds(layout, precision):
        network, times = Small(stored, normalised=True).to(memory_format=layout), []
        network.forward = torch.autocast("cpu", enabled=precision)(network.forward)
        network.register_forward_hook(lambda _, __, logits: logits.float())
        optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9)
        optimizer.register_step_post_hook(lambda *_: times.append(time.perf_counter()))
        classes = network.last.out_features
        classifier = PyTorchClassifier(
            network, nn.CrossEntropyLoss(), (3, 32, 32), classes, optimizer, clip_values=(0, 1)
        )
        trainer = AdversarialTrainerFBFPyTorch(classifier, EPS)
        trainer.fit(images.numpy(), np.eye(classes)[labels], batch_size=BATCH, nb_epochs=1)
        return float(np.median(np.diff(times))) * 50_000 / BATCH

    return {
        "stock": seconds(torch.contiguous_format, False),
        "tuned": seconds(torch.channels_last, "avx512_bf16" in Path("/proc/cpuinfo").read_text()),
    }


if __name__ == "__main__":
    arrays = np.load(sys.argv[2])
    frames = (torch.from_numpy(arrays["frames"]).permute(0, 3, 1, 2) / 255).contiguous()
    job = {"attack": attack, "epoch": epoch}[sys.argv[1]]
    print(json.dumps(job(arrays, frames, torch.from_numpy(arrays["labels"]).long())))
