"""`auto` beside its authors' AutoAttack, or `harden` beside ART's fast trainer, in one run.

python benchmarks/hardening.py attack DATA TORCH_PYTHON [IMAGES [CLASSIFIER]]
python benchmarks/hardening.py epoch DATA TORCH_PYTHON [IMAGES]
python benchmarks/hardening.py square DATA BUILD [IMAGES]

The classifier is a network that `harden` made itself, for 32x32 frames. `square` counts what
Square adds on a build, which would be much if rounding hid the gradients.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

from edgedefense import api
from edgedefense.attacks import auto
from edgedefense.data.datasets import open_dataset
from edgedefense.data.images import read_frame
from edgedefense.networks.choice import ClassifierOptions, choose_classifier
from edgedefense.support.files import Output
from edgedefense.support.host_tuning import one_image_to_a_core, onednn_on_any_cpu
from edgedefense.support.progress import no_progress
from edgedefense.training.hardening_job import HardeningJob, HardeningRecipe, classes_to_learn
from edgedefense.training.labelled_frames import LabelledFrames

ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}
SIZE = (32, 32)


def run_torch(python, job, folder, model, frames, labels):
    weights = {
        f"{layer.name}.{kind}": each
        for layer in model.layers
        for kind, each in zip(("weight", "bias"), layer.get_weights(), strict=False)
    }
    logits = model(np.float32(frames[:8]) / 255)
    clips = [(each.x_min, each.x_max) for each in model.operations if hasattr(each, "x_min")]
    given = {"frames": frames, "labels": labels, "logits": logits, "clips": clips}
    np.savez(file := folder / "job.npz", **given, **weights)
    command = [python, Path(__file__).with_name("hardening_torch.py"), job, file]
    return json.loads(subprocess.check_output(command, env=os.environ | ALLOCATOR))


def attack(folder, data, python, images=500, name="cifar10-robust"):
    """Ours is timed as a user runs it: loading, tracing and writing to an empty cache."""
    from edgedefense.networks.classifiers import load_as_saved

    started = time.perf_counter()
    settings = {"attacks": ["auto"], "limit": int(images), "all_images": True}
    clean, left, _ = api.evaluate(data, classifiers=[name], **settings)["results"]
    ours = time.perf_counter() - started
    print(
        f"edgedefense: {clean['correct']} clean, {left['correct']} left, {ours:.0f} s", flush=True
    )
    classifier = choose_classifier(name, ClassifierOptions())
    samples = open_dataset(data, classifier.class_names).in_fair_order()[: int(images)]
    frames = np.stack([read_frame(each.path, *SIZE) for each in samples])
    labels = [each.label for each in samples]
    theirs = run_torch(python, "attack", folder, load_as_saved(classifier), frames, labels)
    print("AutoAttack: {clean} clean, {left} left, {seconds:.0f} s".format(**theirs))
    print(f"Of {len(samples)} images, in float, at eps 8/255: {theirs['seconds'] / ours:.2f}x ours")


def epoch(folder, data, python, images=12_800):
    """Each side is judged by its median step, so that starting up and checking do not count."""
    from edgedefense.training.hardening import Hardening
    from edgedefense.training.starting_model import starting_model

    names, times = classes_to_learn(data, None, None), []
    frames = LabelledFrames(open_dataset(data, names), names, (*SIZE, 3), no_progress)
    chosen = np.random.default_rng(0).permutation(frames.to_train_on)[: int(images)]
    recipe = HardeningRecipe(batch=256)
    job = HardeningJob(None, names, SIZE, recipe, Output(folder / "hardened.keras", False))

    def after_step(*_):
        times.append(time.perf_counter())
        if len(times) * recipe.batch >= len(chosen):
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        Hardening(job, frames).run(after_step)
    ours = np.median(np.diff(times)) * 50_000 / 256
    print(f"edgedefense: {ours:.1f} s for 50,000 images", flush=True)
    given = starting_model(job)[0], frames.stacked(chosen), frames.labels[chosen]
    for kind, theirs in run_torch(python, "epoch", folder, *given).items():
        print(f"ART, {kind}: {theirs:.1f} s, {theirs / ours:.2f}x ours")


def square(_, data, build, images=1000):
    fooled, search = [], auto._SQUARE

    def counted(victim, batch, settings):
        found = search(victim, batch, settings)
        fooled.extend(victim.scores(found.frames).argmax(axis=1) != batch.labels)
        return found

    with patch.object(auto, "_SQUARE", counted):
        settings = {"attacks": ["auto"], "limit": int(images), "all_images": True}
        clean, left, _ = api.evaluate(data, build=build, **settings)["results"]
    print(f"In int8, of {clean['images']}: {clean['correct']} clean, {left['correct']} left")
    print(f"Square fooled {sum(fooled)} of the {len(fooled)} that the gradient attacks left")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EDGEDEFENSE_CACHE"] = scratch
        one_image_to_a_core()
        onednn_on_any_cpu()  # as each command does for this network
        job = {"attack": attack, "epoch": epoch, "square": square}[sys.argv[1]]
        job(Path(scratch), Path(sys.argv[2]), *sys.argv[3:])
