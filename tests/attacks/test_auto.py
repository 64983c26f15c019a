import threading
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_refused, cli, cli_json, correct_of, random_frames, randomise
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from edgedefense.attacks.attack import Batch
from edgedefense.attacks.auto import Auto
from edgedefense.attacks.fab import nearest_root
from edgedefense.attacks.losses import margin, targeted_dlr
from edgedefense.attacks.victim import Victim
from edgedefense.data.images import to_unit_range
from edgedefense.networks.frozen import frozen
from edgedefense.networks.small import small_classifier
from edgedefense.specs.attack_settings import AttackSettings
from edgedefense.support.parallel import in_parallel

SHORT, STRENGTH = Auto(steps=10, queries=50), AttackSettings(8)
FRAMES = random_frames(48, 16, 16) // 2 + 64


def linear_model(classes):
    """Its classes differ in steepness, so the runner-up is often not the easiest to reach."""
    random = np.random.default_rng(classes)
    weights = random.normal(size=(768, classes)) * (random.random((768, classes)) < 0.02)
    return np.float32(weights * np.geomspace(0.3, 2, classes))


def victim_of(weights):
    return Victim(lambda images: (tf.reshape(images, (-1, 768)) - 0.5) @ weights)


def batch_for(victim):
    labels = victim.scores(FRAMES).argmax(axis=1).astype(np.int32)
    return Batch(FRAMES, labels, [np.random.default_rng(n) for n in range(len(FRAMES))])


def survivors(attack, victim):
    batch = batch_for(victim)
    frames, is_stalled = attack(victim, batch, STRENGTH)
    assert np.abs(frames.astype(int) - FRAMES).max() <= 8
    return (victim.scores(frames).argmax(axis=1) == batch.labels) & ~is_stalled


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_it_leaves_just_the_images_that_are_provably_safe_in_a_linear_model(classes):
    victim = victim_of(weights := linear_model(classes))
    logits, labels = victim.scores(FRAMES), batch_for(victim).labels
    reach = 8 / 255 * np.abs(weights[:, None] - weights[:, labels, None]).sum(axis=0)
    is_safe = (logits + reach).argmax(axis=1) == labels
    assert 3 < is_safe.sum() < len(FRAMES) - 3
    assert (survivors(SHORT, victim) == is_safe).all()


def test_misleading_gradients_do_not_hide_a_weak_model_from_it():
    def logits(images):
        lead = tf.reduce_mean(images - to_unit_range(FRAMES[0]), (1, 2, 3))[:, None] - 4 / 255
        return (2 * tf.stop_gradient(lead) - lead) * [0.0, 1.0]

    batch = Batch.of_one(FRAMES[0], 0, [0])
    for queries, answer in [(1, 0), (300, 1)]:
        made = replace(SHORT, queries=queries)(victim := Victim(logits), batch, STRENGTH)
        assert victim.scores(made.frames).argmax() == answer


def test_what_is_deployed_is_the_judge():
    """The float twin falls at once, and stopping there would flatter the real thing."""
    weights = linear_model(2)
    real, batch = victim_of(weights), batch_for(victim_of(weights))
    twin = Victim(lambda images: real.logits(images) + np.float32([0, 50]))
    assert (batch.labels == 0).sum() > 10
    assert (survivors(SHORT, twin.answering_by(real.scores)) == survivors(SHORT, real)).all()


def test_a_rough_likeness_is_close_and_never_the_judge(monkeypatch):
    monkeypatch.setattr("edgedefense.networks.quick_layers.prefers_bfloat16", lambda: True)
    model = randomise(small_classifier((16, 16), 10, width=16, seed=0, is_clipped=True))
    exact, rough, stock = (
        Victim(each) for each in (frozen(model), frozen(model, is_rough=True), model)
    )
    images, labels = to_unit_range(FRAMES[:16]), np.zeros(16, np.int32)
    ours, near, theirs = (v.probe(margin, images, labels).gradient for v in (exact, rough, stock))
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())
    assert 0.9 < (np.sign(near) == np.sign(theirs)).mean() < 1

    real = victim_of(linear_model(10))
    biased = Victim(lambda images: real.logits(images) + np.float32([0.3, 0] * 5))
    assert survivors(SHORT, real.searched_through(biased)).sum() <= survivors(SHORT, real).sum() + 1


def test_a_clipped_activation_has_tensorflows_own_gradient():
    model = randomise(small_classifier((16, 16), 10, width=4, seed=0, is_clipped=True))
    images, labels = 40 * to_unit_range(FRAMES[:16]) - 20, np.zeros(16, np.int32)
    assert np.mean(np.abs(model.get_layer("stem")(images)) > 4) > 0.1
    ours, theirs = (
        Victim(m).probe(margin, images, labels).gradient for m in (frozen(model), model)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def test_a_model_with_no_gradient_earns_nothing():
    flat = Victim(lambda images: 0 * images[:, 0, 0] + [1.0, 0.0, 0.0])
    assert not survivors(SHORT, flat).any()


@given(seed=st.integers(0, 999))
def test_the_nearest_root_is_the_linear_programs(seed):
    random = np.random.default_rng(seed)
    points, slope = np.float32(random.random((1, 30))), np.float32(random.normal(size=(1, 30)))
    value = np.float32(random.uniform(-3, 3, 1))
    move, length = nearest_root(points, slope, value)
    within = np.c_[np.r_[np.eye(30), -np.eye(30)], -np.ones(60)]
    bounds = [*zip(-points[0], 1 - points[0], strict=True), (0, None)]
    best = linprog(np.eye(31)[30], within, np.zeros(60), np.c_[slope, 0], -value, bounds)
    assert length.item() == pytest.approx(best.fun, abs=1e-3)
    assert (move @ slope.T + value).item() == pytest.approx(0, abs=1e-2)


def test_the_targeted_loss_is_its_authors():
    logits, labels = np.array([[1.0, 9.0, 4.0, 2.0, 7.0]]), np.array([[1, 3]])
    assert targeted_dlr(np, logits, labels) == pytest.approx(-(9 - 2) / (9 - (4 + 2) / 2))


def test_it_sees_through_a_builds_filters_and_refuses_to_flatter_them(own, own_build):
    scored = ["--data", own.scored, "--build", own_build.folder, "--limit", 4, "--eps", "48/255"]
    result = cli_json("evaluate", *scored, "--attack", "auto")
    assert {row["threat"] for row in result["results"]} == {"adaptive"}
    assert (correct_of(result)["none"] > 0, correct_of(result)["auto"]) == (True, 0)
    assert_refused(cli("evaluate", *scored, "--attack", "auto", "--threat", "gray-box"), "flatter")
    assert_refused(cli("evaluate", *scored, "--attack", "auto", "--steps", 3), "--steps")


@pytest.mark.parametrize("suite", [Auto(steps=10**9), Auto(1, 1, queries=10**9)])
@pytest.mark.usefixtures("every_core")
def test_an_interrupt_does_not_wait_for_the_attack_to_end(suite):
    unshakable = Victim(lambda images: images[:, 0, 0] + [9.0, 0.0, 0.0])
    has_begun = threading.Event()

    def work(is_attack):
        if is_attack:
            has_begun.set()
            return survivors(suite, unshakable)
        has_begun.wait(5)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(in_parallel(work, [False, True]))
