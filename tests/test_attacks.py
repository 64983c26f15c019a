import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import random_frames, randomise, shared_data, tiny_classifier

from edgedefense.attack_settings import AttackSettings, pair_up, parse_eps
from edgedefense.attacks.gradients import Victim
from edgedefense.attacks.sign_ascent import VARIATIONS, ascend
from edgedefense.attacks.square import square_attack
from edgedefense.catalog import ATTACKS
from edgedefense.datasets import open_dataset
from edgedefense.defense import load_defense
from edgedefense.errors import InputError
from edgedefense.images import read_image, to_pixels, to_unit_range
from edgedefense.networks.float_defense import FloatDefense
from edgedefense.networks.frozen import frozen

MODEL = tf.function(tiny_classifier())
VICTIM = Victim(MODEL)


def logits_of(frame):
    return MODEL(to_unit_range(frame)[None]).numpy()[0]


def attacked(name, frame, label, settings, victim=VICTIM):
    common = {"settings": settings, "random": np.random.default_rng(settings.seed)}
    if name == "square":
        return square_attack(logits_of, frame, label, **common)
    image = ascend(victim, to_unit_range(frame), label, variation=VARIATIONS[name], **common)
    assert image.dtype == np.float32
    assert 0 <= image.min() <= image.max() <= 1
    return to_pixels(image)


@pytest.mark.parametrize("name", ATTACKS)
@given(
    levels=st.sampled_from([0, 1, 8, 40, 254]), steps=st.integers(1, 12), seed=st.integers(0, 999)
)
def test_an_attack_stays_within_eps_and_repeats(name, levels, steps, seed):
    frame = random_frames(1, 20, 24, seed)[0]
    frame[:4], frame[-4:] = 0, 255
    label, settings = int(logits_of(frame).argmax()), AttackSettings(levels, steps, 2 + steps, seed)
    result = attacked(name, frame, label, settings)
    change = np.abs(result.astype(int) - frame).max()
    assert change <= levels
    assert (change > 0) == (levels > 0)
    assert (attacked(name, frame, label, settings) == result).all()


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_raises_the_loss_more_than_noise(name):
    frame = random_frames(1, 20, 24)[0] // 2 + 64
    label = int(logits_of(frame).argmax())

    def loss(image):
        return VICTIM.probe(to_unit_range(image), label).loss

    signs = random_frames(20, 20, 24, seed=1) > 127
    noisy = max(loss(np.where(sign, frame + 8, frame - 8)) for sign in signs)
    assert loss(attacked(name, frame, label, AttackSettings(queries=300))) > noisy


def test_tifgsm_is_the_smooth_one():
    frame = random_frames(1, 40, 40)[0] // 2 + 64
    changes = [
        attacked(name, frame, 0, AttackSettings()).astype(int) - frame
        for name in ("di2fgsm", "tifgsm")
    ]
    rough, smooth = (np.abs(np.diff(change, axis=1)).mean() for change in changes)
    assert smooth < rough / 2


def test_square_keeps_to_its_budget_and_stops_at_success():
    frame, queries = random_frames(1, 20, 24)[0], []

    def scores(candidate):
        queries.append(candidate)
        return np.array([1.0, 2.0 * (len(queries) == 30)])

    for budget, used in [(1, 1), (17, 17), (100, 30)]:
        queries.clear()
        settings, random = AttackSettings(queries=budget), np.random.default_rng(0)
        result = square_attack(scores, frame, 0, settings=settings, random=random)
        assert len(queries) == used
    assert (result == queries[-1]).all()


def test_fgsm_signs_match_torchattacks(mobilenet):
    reference = np.load(shared_data("timm-reference.npz"))
    labels = {
        sample.path.name: sample.label for sample in open_dataset(shared_data("eval")).samples
    }
    for name, signs in zip(
        reference["filenames"], reference["mobilenet_v2_fgsm_sign"], strict=False
    ):
        frame = read_image(shared_data("eval") / name)
        ours = attacked("fgsm", frame, labels[name], AttackSettings(), Victim(mobilenet))
        assert (np.sign(ours.astype(int) - frame) == signs).mean() > 0.99


def test_the_adaptive_view_has_the_true_values_and_a_gradient(coffee):
    defense, image = FloatDefense(load_defense("paper")), tf.constant(to_unit_range(coffee)[None])
    with tf.GradientTape() as tape:
        tape.watch(image)
        seen = defense.differentiable(image)
    np.testing.assert_allclose(seen, defense(coffee), atol=1e-5)
    assert np.median(tape.gradient(seen, image)) == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize(
    ("typed", "levels"),
    [("8/255", 8), (" 8 / 255", 8), (8 / 255, 8), ("0.0314", 8), ("0.03", 7), (0, 0)],
)
def test_eps_as_people_type_it(typed, levels):
    assert parse_eps(typed) == levels


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("8", "did you mean 8/255"),
        (1, "1/255"),
        ("-0.1", "at least"),
        ("0.001", "8 bits"),
        ("8/0", "not a number"),
        ("nan", "not a number"),
    ],
)
def test_bad_eps_gets_a_hint(typed, hint):
    with pytest.raises(InputError, match=hint):
        parse_eps(typed)


def test_attacks_pair_with_the_threats_that_allow_them():
    assert pair_up([], []) == {"gray-box": ["fgsm", "pgd", "apgd", "di2fgsm"]}
    assert pair_up(["none"], []) == {"gray-box": []}
    assert pair_up(["square"], []) == pair_up([], ["black-box"]) == {"black-box": ["square"]}
    assert pair_up(["pgd"], ["adaptive", "black-box"]) == {
        "adaptive": ["pgd"],
        "black-box": ["square"],
    }
    for attacks, threats in [(["pgd"], ["black-box"]), (["square"], ["adaptive"]), (["cw"], [])]:
        with pytest.raises(InputError, match="square"):
            pair_up(attacks, threats)


@pytest.mark.parametrize(
    "geometry", [(1, 1, "valid"), (3, 1, "same"), (4, 1, "same"), (3, 2, "valid")]
)
def test_a_frozen_model_has_tensorflows_own_gradient(geometry):
    layers = [keras.layers.Conv2D(6, *geometry), keras.layers.Flatten(), keras.layers.Dense(4)]
    model = randomise(keras.Sequential([keras.Input((9, 11, 3)), *layers]))
    image = to_unit_range(random_frames(1, 9, 11)[0])
    ours, theirs = (Victim(each).probe(image, 1).gradient for each in (frozen(model), model))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_threads_that_start_together_can_trace_one_shared_function():
    shared, barrier = tf.function(tiny_classifier()), threading.Barrier(4)
    victim, image = Victim(shared), to_unit_range(random_frames(1, 20, 24)[0])

    def probe(_):
        barrier.wait()
        return victim.probe(image, 0).loss

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(probe, range(4)))) == 1
