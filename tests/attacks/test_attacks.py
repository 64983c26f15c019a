import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import random_frames, randomise, shared_data, tiny_classifier
from hypothesis import given
from hypothesis import strategies as st

from edgedefense.attacks.attack import Batch
from edgedefense.attacks.catalog import ATTACKS as ALL_ATTACKS
from edgedefense.attacks.catalog import attacks_by_threat
from edgedefense.attacks.losses import cross_entropy, margin
from edgedefense.attacks.victim import Victim
from edgedefense.data.datasets import open_dataset
from edgedefense.data.images import read_image, to_unit_range
from edgedefense.errors import InputError
from edgedefense.networks.float_defense import FloatDefense
from edgedefense.networks.frozen import frozen
from edgedefense.specs.attack_settings import AttackSettings, parse_eps
from edgedefense.specs.defense import load_defense

# The other two are in test_auto.py and test_stickers.py.
ATTACKS = {name: each for name, each in ALL_ATTACKS.items() if name not in ("auto", "patch")}
MODEL = tf.function(tiny_classifier())
VICTIM = Victim(MODEL)


def logits_of(frame):
    return MODEL(to_unit_range(frame)[None]).numpy()[0]


def attacked(name, frame, label, settings, victim=VICTIM):
    return attacked_batch(name, Batch.of_one(frame, label, [settings.seed]), settings, victim)[0]


def attacked_batch(name, batch, settings, victim=VICTIM):
    frames, is_stalled = ATTACKS[name](victim, batch, settings)
    assert frames.dtype == np.uint8
    assert not is_stalled.any()
    return frames


def probed(victim, image, label):
    return victim.probe(cross_entropy, image[None], np.int32([label]), np.ones(1, np.float32))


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
        return probed(VICTIM, to_unit_range(image), label).loss[0]

    signs = random_frames(20, 20, 24, seed=1) > 127
    noisy = max(loss(np.where(sign, frame + 8, frame - 8)) for sign in signs)
    victim = Victim(MODEL, as_published=True)
    assert loss(attacked(name, frame, label, AttackSettings(queries=300), victim)) > noisy


@pytest.mark.parametrize("name", ATTACKS)
def test_an_images_result_does_not_depend_on_its_batch(name):
    frames, settings = random_frames(3, 20, 24), AttackSettings(steps=7, queries=40)
    labels = np.int32([logits_of(frame).argmax() for frame in frames])
    labels[1] = (labels[1] + 1) % 10
    randoms = [np.random.default_rng([0]) for _ in frames]
    together = attacked_batch(name, Batch(frames, labels, randoms), settings)
    for frame, label, result in zip(frames, labels, together, strict=True):
        assert (attacked(name, frame, label, settings) == result).mean() > 0.995


@pytest.mark.parametrize("name", ATTACKS)
@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_the_logits_scale_changes_no_attack(name, scale):
    frame, settings = random_frames(1, 20, 24)[0], AttackSettings(queries=40)
    label, scaled = int(logits_of(frame).argmax()), Victim(lambda image: MODEL(image) * scale)
    expected = attacked(name, frame, label, settings)
    assert (attacked(name, frame, label, settings, scaled) == expected).all()


@given(seed=st.integers(0, 999), classes=st.integers(2, 9))
def test_the_losses_are_the_textbook_ones(seed, classes):
    logits, labels = np.random.default_rng(seed).normal(0, 3, (4, classes)), np.arange(4) % classes
    true, wrong = logits[range(4), labels], np.where(np.eye(classes)[labels], -np.inf, logits)
    np.testing.assert_allclose(margin(np, logits, labels), wrong.max(axis=1) - true)
    usual = np.logaddexp.reduce(logits, axis=1) - true
    np.testing.assert_allclose(
        np.logaddexp(0, cross_entropy(np, logits, labels)), usual, atol=1e-12
    )


def test_square_follows_the_margin_where_cross_entropy_would_not():
    frame = np.full((20, 24, 3), 128, np.uint8)

    def scores(frames):
        """Brighter frames help the runner-up a little, and harm a crowd of others a lot."""
        lift = frames.mean(axis=(1, 2, 3))[:, None] - 128
        return np.hstack([0 * lift + 5, 4 + 0.05 * lift, np.tile(3 - 0.05 * lift, 50)])

    made = ATTACKS["square"](
        VICTIM.answering_by(scores), Batch.of_one(frame, 0, [0]), AttackSettings()
    )
    assert made.frames.mean() > 131


@pytest.mark.parametrize(("name", "momentum"), [("di2fgsm", 0), ("mdi2fgsm", 1), ("tifgsm", 1)])
def test_momentum_carries_an_attack_past_a_turn_of_the_gradient(name, momentum):
    """The loss peaks at 129, so plain steps of two levels turn back there."""
    peaked = Victim(lambda x: tf.reduce_sum(tf.abs(x - 129 / 255), (1, 2, 3))[:, None] * [1.0, 0.0])
    batch = Batch.of_one(np.full((20, 24, 3), 122, np.uint8), 0, [0])
    turning = replace(ATTACKS[name], shrinks_input=False)
    made = turning(peaked, batch, AttackSettings(eps_levels=8, steps=11))
    plain = replace(turning, momentum=0)(peaked, batch, AttackSettings(eps_levels=8, steps=11))
    assert (made.frames != plain.frames).any() == bool(momentum)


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

    def scores(candidates):
        queries.extend(candidates)
        return np.array([[1.0, 2.0 * (len(queries) == 30)]])

    for budget, used in [(1, 1), (17, 17), (100, 30)]:
        queries.clear()
        batch, settings = Batch.of_one(frame, 0, [0]), AttackSettings(queries=budget)
        (result,), _ = ATTACKS["square"](VICTIM.answering_by(scores), batch, settings)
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
        ours = attacked(
            "fgsm", frame, labels[name], AttackSettings(), Victim(mobilenet, as_published=True)
        )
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
    assert attacks_by_threat([], []) == {"gray-box": ["fgsm", "pgd", "apgd", "di2fgsm"]}
    assert attacks_by_threat(["none"], []) == {"gray-box": []}
    assert (
        attacks_by_threat(["square"], [])
        == attacks_by_threat([], ["black-box"])
        == {"black-box": ["square"]}
    )
    assert attacks_by_threat(["pgd"], ["adaptive", "black-box"]) == {
        "adaptive": ["pgd"],
        "black-box": ["square"],
    }
    for attacks, threats in [(["pgd"], ["black-box"]), (["square"], ["adaptive"]), (["cw"], [])]:
        with pytest.raises(InputError, match="square"):
            attacks_by_threat(attacks, threats)


@pytest.mark.parametrize("size", [(9, 12), (8, 12)])
@pytest.mark.parametrize(
    "geometry", [(1, 1, "valid"), (3, 1, "same"), (4, 1, "same"), (3, 2, "valid"), (3, 2, "same")]
)
def test_a_frozen_model_has_tensorflows_own_gradient(geometry, size):
    layers = [keras.layers.Conv2D(6, *geometry), keras.layers.Flatten(), keras.layers.Dense(4)]
    model = randomise(keras.Sequential([keras.Input((*size, 3)), *layers]))
    image = to_unit_range(random_frames(1, *size)[0])
    ours, theirs = (probed(Victim(each), image, 1).gradient for each in (frozen(model), model))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.usefixtures("every_core")
def test_threads_that_start_together_can_trace_one_shared_function():
    shared, barrier = tf.function(tiny_classifier()), threading.Barrier(4)
    victim, image = Victim(shared), to_unit_range(random_frames(1, 20, 24)[0])

    def probe(_):
        barrier.wait()
        return probed(victim, image, 0).loss[0]

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(probe, range(4)))) == 1
