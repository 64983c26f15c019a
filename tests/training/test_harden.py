import json
import shutil
import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_refused, cli, cli_json, correct_of, randomise
from keras import layers
from own_model import NAMES, SIDE, pictures, to_int8_file
from PIL import Image

from edgedefense import api
from edgedefense.attacks.auto import Auto
from edgedefense.attacks.catalog import ATTACKS
from edgedefense.builds.folder import open_build
from edgedefense.data.datasets import open_dataset
from edgedefense.errors import InputError, JobError
from edgedefense.networks.choice import ClassifierOptions, one_classifier
from edgedefense.networks.frozen import quick_gradients
from edgedefense.specs.classifier import read_card
from edgedefense.support.files import Output
from edgedefense.support.progress import no_progress
from edgedefense.training.adversarial_step import AdversarialStep
from edgedefense.training.hardening import Hardening
from edgedefense.training.hardening_job import HardeningJob, HardeningRecipe
from edgedefense.training.labelled_frames import LabelledFrames
from edgedefense.training.muon import Muon
from edgedefense.training.normalised import NormalisedModel
from edgedefense.training.starting_model import starting_model
from edgedefense.training.teacher import softened
from edgedefense.training.watch import Watch
from edgedefense.training.weight_average import WeightAverage

SMALL = 24


def write_labelled(folder, count, seed, side=SIDE):
    folder.mkdir()
    images, labels = pictures(count, side, seed)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")
    rows = "".join(f"{number}.png,{label}\n" for number, label in enumerate(labels))
    (folder / "labels.csv").write_text(f"filename,label\n{rows}")
    return folder


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_labelled(tmp_path_factory.mktemp("hardening") / "photos", 500, seed=5)


@pytest.fixture(scope="module")
def frames(photos):
    names = tuple("01234")
    return LabelledFrames(open_dataset(photos, names), names, (SMALL, SMALL, 3), no_progress)


@pytest.fixture(autouse=True)
def shorter_suite(monkeypatch, empty_cache):
    monkeypatch.setitem(ATTACKS, "auto", Auto(steps=10, targets=2, queries=20))


def job_in(folder, **changes):
    recipe = replace(HardeningRecipe(eps_levels=2, epochs=5, width=8), **changes)
    output = Output(folder / "new.keras", False)
    return HardeningJob(None, tuple("01234"), (SMALL, SMALL), recipe, output)


def test_an_int8_file_gains_robustness_and_keeps_its_speed(own, photos, tmp_path):
    file = to_int8_file(own.load(), pictures(40, SIDE, 3)[0], tmp_path / "mine.tflite")
    scored, made = write_labelled(tmp_path / "scored", 40, seed=6), tmp_path / "hard.keras"
    given = ["--classifier", file, *own.options[2:], "--data", photos, "--evaluation", scored]
    result = cli_json("harden", *given, "--epochs", 15, "-o", made)
    before, after = result["before"], result["after"]
    assert after["auto"]["correct"] >= before["auto"]["correct"] + 8
    assert (after["clean"]["accuracy"] > 80, after["auto"]["images"]) == (True, 40)
    assert after["npu_ms"] <= before["npu_ms"]
    assert (result["class_names"], list(tmp_path.glob("*checkpoint*"))) == (NAMES, [])

    assert cli_json("build", "--classifier", made, "-o", tmp_path / "build")["defense"] == "none"
    *_, (_, highest) = read_card(made).training["ranges"].values()
    logits = open_build(tmp_path / "build").manifest.logits
    assert (127.5 - logits.zero_point) * logits.scale >= highest > 0
    again = ["evaluate", "--build", tmp_path / "build", "--attack", "auto", "--all-images"]
    assert correct_of(cli_json(*again, "--data", scored))["auto"] == after["auto"]["correct"]
    assert_refused(cli(*again, "--data", photos), "was hardened on")
    assert_refused(cli("harden", *given, "-o", made), "--overwrite")


def test_training_under_masks_gives_certified_images(photos, tmp_path):
    given = ["--data", photos, "--frame-size", SMALL, "--width", 8, "--epochs", 4, "--limit", 10]
    against = ["--against", "patch", "--patch", 3, "--grid", 3, "--attack-steps", 2]
    result = cli_json("harden", *given, *against, "-o", tmp_path / "hard.keras")
    assert (result["after"]["auto"], result["after"]["certified"]["correct"] >= 5) == (None, True)
    assert_refused(cli("harden", *given, "--patch", 3), "--against patch")


def test_other_classes_get_a_new_last_layer(own, tmp_path):
    for number, (image, label) in enumerate(zip(*pictures(300, SIDE, 7), strict=True)):
        if name := {0: "upright", 2: "=slanted"}.get(label):
            (tmp_path / "two" / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(tmp_path / "two" / name / f"{number}.png")
    given = ["--data", tmp_path / "two", *own.options, "--eps", "2/255", "--epochs", 20]
    result = cli("harden", *given, "-o", tmp_path / "two.keras")
    assert (result.exit_code, "new last layer" in result.stdout) == (0, True)
    assert api.inspect(tmp_path / "two.keras")["class_names"] == ["=slanted", "upright"]


def test_jax_trains_without_tensorflow(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # compiling outlasts this run
    start = "import sys; sys.modules['tensorflow'] = None; import edgedefense.__main__"
    given = ["--data", photos, "--frame-size", SMALL, "--width", 8, "--eps", "2/255", "--epochs", 5]
    command = ["harden", *given, "--backend", "jax", "--json", "-o", tmp_path / "jax.keras"]
    found = json.loads(subprocess.check_output([sys.executable, "-c", start, *map(str, command)]))
    assert found["kept"]["attacked"] > 40
    assert (found["after"], api.inspect(found["file"])["class_names"]) == (None, list("01234"))
    assert_refused(cli(*command, "--overwrite"), "already running on tensorflow")


@pytest.mark.usefixtures("every_core")
def test_an_interrupted_run_resumes_to_the_same_weights(frames, tmp_path, monkeypatch):
    def interrupt(_, done, total):
        if done > total * 0.7:
            monkeypatch.setattr("edgedefense.training.checkpoint._SECONDS_PER_CHECKPOINT", 0)
        if job.output.checkpoint().exists():
            monkeypatch.undo()
            raise KeyboardInterrupt

    job, shown = job_in(tmp_path, erase=True, average=True), []
    (whole := Hardening(job, frames)).write(tmp_path / "whole.keras", whole.run(no_progress))
    job.output.checkpoint().unlink()
    with pytest.raises(KeyboardInterrupt):
        Hardening(job, frames).run(interrupt)
    with pytest.raises(InputError, match=r"other settings \(eps\)"):
        Hardening(job_in(tmp_path, erase=True, average=True, eps_levels=3), frames).run(no_progress)
    resumed = Hardening(job, frames)
    resumed.write(tmp_path / "resumed.keras", resumed.run(lambda *call: shown.append(call[1])))
    assert shown[0] > 700
    models = (keras.saving.load_model(tmp_path / f"{name}.keras") for name in ("whole", "resumed"))
    np.testing.assert_equal(*(model.get_weights() for model in models))


def test_its_own_file_is_trained_further_from_where_it_stopped(frames, tmp_path, monkeypatch):
    def first_step(job):
        def stop(_, pool, parts, strength, attack_steps, rate, count):
            raise KeyboardInterrupt(strength, rate)

        monkeypatch.setattr(AdversarialStep, "__call__", stop)
        with pytest.raises(KeyboardInterrupt) as stopped:
            Hardening(job, frames).run(no_progress)
        return stopped.value.args

    chosen, job = (
        one_classifier("cifar10-robust", ClassifierOptions()),
        job_in(tmp_path, eps_levels=8),
    )
    job = replace(job, classifier=chosen, class_names=chosen.class_names, frame_size=chosen.size)
    steps = chosen.hardening["steps"] + 1
    monkeypatch.setattr(frames, "frames", np.zeros((500, 32, 32, 3), np.uint8))
    monkeypatch.setattr(frames, "shape", (32, 32, 3))
    model, _ = starting_model(job)
    assert [each.name for each in model.layers][:3] == ["frame", "stem", "stem_silu"]
    assert first_step(job) == (
        1,
        pytest.approx(chosen.hardening["rate"] * (400 / steps) ** 0.5 / 50),
    )
    other = replace(job, recipe=replace(job.recipe, eps_levels=4))
    assert first_step(other) == (0, pytest.approx(0.04 / 50))


def test_a_teacher_is_believed_over_the_labels(own, photos, tmp_path):
    """One that swaps two classes passes that on."""
    model = own.load()
    model.layers[-1].set_weights([w[..., [1, 0, 2, 3, 4]] for w in model.layers[-1].get_weights()])
    _, file, *described = own.with_model(model, tmp_path)
    given = ["--data", photos, "--frame-size", SMALL, "--width", 8, "--eps", "2/255", "--limit", 1]
    given += ["--teacher", file, *described, "--epochs", 5]
    result = cli_json("harden", *given, "-o", tmp_path / "taught.keras")
    assert (result["class_names"], 45 < result["checks"][-1]["clean"] <= 62) == (NAMES, True)
    assert_refused(cli("harden", "--data", photos, "--teacher", "signs-robust"), "the teacher")


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_soft_labels_do_not_depend_on_the_teachers_scale(scale):
    logits = np.random.default_rng(0).normal(size=(50, 10))
    shares = softened(scale * logits)
    np.testing.assert_allclose(shares, softened(7 * logits), atol=1e-5)
    assert shares.max(axis=1).mean() == pytest.approx(0.505, abs=1e-3)
    assert (shares.argmax(axis=1) == logits.argmax(axis=1)).all()


def test_the_average_is_of_the_weights_that_it_was_shown():
    average = WeightAverage([weight := keras.Variable(np.float32([9, 9]))])
    for value in (1, 2, 6):
        weight.assign([value, -value])
        average.add_latest()
    average.put_in_place()
    assert weight.numpy().tolist() == [3, -3]


def test_an_eps_that_hides_every_class_fails_and_replaces_nothing(photos, tmp_path):
    (good := tmp_path / "good.keras").write_bytes(b"earlier weights")
    given = ["--data", photos, "--frame-size", SMALL, "--width", 8, "--minutes", 0.05]
    result = cli("harden", *given, "--eps", "100/255", "-o", good, "--overwrite")
    assert_refused(result, "nothing robust was learned at eps 100/255", exit_code=1)
    assert (good.read_bytes(), list(tmp_path.glob("*checkpoint*"))) == (b"earlier weights", [])


def test_a_collapse_is_met_with_a_stronger_attack_and_then_fails(frames, tmp_path, monkeypatch):
    def run(*shares):
        def scripted(watch, numbers):
            kept = [*shares, *shares[-1:] * 10][len(watch.checks)]
            return np.stack([np.ones(len(numbers)), np.full(len(numbers), kept)])

        monkeypatch.setattr(Watch, "_right", scripted)
        (job := job_in(tmp_path, epochs=1)).output.checkpoint().unlink(missing_ok=True)
        return Hardening(job, frames).run(no_progress)

    record = run(0.5, 0.7, 0.0, 0.6)
    assert (record["attack_steps"], record["kept"]) == (3, record["checks"][1])
    with pytest.raises(JobError, match=r"collapsed.* from 70% to 0%"):
        run(0.5, 0.7, 0.0)


def test_bad_data_is_refused_before_training(photos, tmp_path):
    given = ["harden", "-o", tmp_path / "x.keras", "--data"]
    few = write_labelled(tmp_path / "few", 48, seed=8)
    assert_refused(cli(*given, few), "too few different images", "'3' has 9")
    shutil.copy(photos / "7.png", few / "2.png")
    assert_refused(cli(*given, photos, "--evaluation", few), "7.png is the evaluation image")
    assert_refused(cli(*given, photos, "--epochs", 1, "--minutes", 1), "only one")
    assert_refused(cli(*given, photos, "--eps", 0), "nothing to harden")
    assert_refused(cli(*given, photos, "--input-range", "0,1"), "--input-range")


def test_a_series_of_frames_is_held_aside_whole_and_copies_count_once(tmp_path):
    for number, image in enumerate(pictures(140, 16, 9)[0]):
        (folder := tmp_path / "ab"[number // 70]).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"track{number % 70 // 5}_{number % 5}.png")
    shutil.copy(tmp_path / "a/track0_0.png", tmp_path / "a/zebra.png")
    found = LabelledFrames(open_dataset(tmp_path, "ab"), "ab", (16, 16, 3), no_progress)
    tracks = [sample.path.name.split("_")[0] for sample in found.held_aside_data.samples]
    assert sorted(tracks) == ["track12"] * 10 + ["track13"] * 10
    assert (len(found.to_train_on), "zebra.png" in found.notes[0]) == (120, True)


@pytest.mark.parametrize("flips", [False, True])
def test_images_are_mirrored_only_when_asked(frames, flips, monkeypatch):
    ramp = np.broadcast_to(np.arange(SMALL, dtype=np.uint8)[:, None], (SMALL, SMALL, 3))
    monkeypatch.setattr(frames, "frames", [ramp])
    varied = frames.varied(np.zeros(40, int), np.random.default_rng(0), flips=flips)
    assert (varied[:, 0, 5, 0] > varied[:, 0, 15, 0]).any() == flips


@pytest.mark.parametrize("erase", [False, True])
def test_boxes_are_erased_only_when_asked(frames, erase, monkeypatch):
    monkeypatch.setattr(frames, "frames", [np.zeros((SMALL, SMALL, 3), np.uint8)])
    varied = frames.varied(np.zeros(40, int), np.random.default_rng(0), flips=False, erase=erase)
    covered = varied.any(axis=3).mean(axis=(1, 2))
    assert (np.count_nonzero(covered), covered.max() <= 0.25) == (20 * erase, True)


def test_putting_normalisation_back_changes_no_answer():
    x = image = keras.Input((16, 16, 3))
    for layer in (layers.Conv2D(8, 3, 2), layers.DepthwiseConv2D(3, depth_multiplier=2)):
        x = layers.ReLU(6)(layer(x))
    plain = randomise(keras.Model(image, layers.Dense(4)(layers.GlobalAveragePooling2D()(x))))
    plain.layers[1].kernel.assign(plain.layers[1].kernel * np.float32([0, 30, *[1] * 6]))
    images = np.random.default_rng(0).random((64, 16, 16, 3), np.float32)
    expected = plain(images).numpy()
    model = NormalisedModel(plain, images, "float32", is_trained=True)
    for found in (model(images), model(images, training=True), model.folded()(images)):
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(("side", "stride"), [(4, 1), (8, 2), (7, 2), (3, 1), (12, 1)])
def test_the_quick_gradient_of_a_kernel_is_tensorflows(side, stride):
    image, kernel = (
        tf.random.normal(shape, seed=0) for shape in [(5, side, side, 2), (3, 3, 2, 4)]
    )

    def gradient():
        return tf.gradients(tf.nn.conv2d(image, kernel, stride, "SAME") ** 2, kernel)[0]

    def quick():
        with quick_gradients():
            return gradient()

    np.testing.assert_allclose(tf.function(quick)(), tf.function(gradient)(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("shape", [(3, 3, 16, 16), (3, 3, 3, 48), (1, 1, 8, 8)])
@pytest.mark.parametrize("rank", [1, 48])
def test_muon_steps_alike_in_every_direction_and_holds_the_length(shape, rank):
    random, (rows, filters) = np.random.default_rng(0), (np.prod(shape[:3]), shape[3])
    gradient = random.normal(size=(rows, rank)) @ random.normal(size=(rank, filters))
    rule = Muon(keras.Variable(np.zeros(shape, np.float32)))
    rule.apply(np.float32(1e-6 * gradient).reshape(shape), 0.1, 1)
    moved = rule.weight.numpy().reshape(rows, filters)
    sizes = np.linalg.svdvals(moved)
    assert np.square(sizes).sum() == pytest.approx(filters, rel=1e-4)
    assert np.vdot(moved, gradient) < 0
    assert np.median(sizes) > sizes[0] / 2 if rank > 1 else sizes[1] < sizes[0] / 100
