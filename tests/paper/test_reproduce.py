import shutil
from functools import partial

import pytest
from helpers import COFFEE, assert_refused, cli
from PIL import Image

from edgedefense import api
from edgedefense.data.images import read_frame
from edgedefense.evaluation.intervals import wilson_interval
from edgedefense.networks.choice import ClassifierOptions, one_classifier
from edgedefense.networks.complexity import kernel_weights_and_macs
from edgedefense.networks.defense_networks import load_network, untrained_network
from edgedefense.paper.claims import WITHOUT_JPEG, judge_claims
from edgedefense.specs.attack_settings import AttackSettings
from edgedefense.specs.catalog import CLASSIFIERS, PAPERS_ATTACKS, SR_NETWORKS
from edgedefense.specs.stages import Network


@pytest.mark.parametrize(
    ("name", "weights", "gigamacs"),
    [
        ("sesr-m2", 10_608, 0.948),
        ("sesr-m3", 12_912, 1.154),
        ("sesr-m5", 17_520, 1.566),
        ("sesr-xl", 113_376, 10.14),
        ("fsrcnn", 24_336, 5.82),
        ("edsr-base", 1_367_424, 122.7),
        ("edsr", 40_711_680, 3641),
    ],
)
def test_networks_have_their_published_sizes(name, weights, gigamacs):
    counted = kernel_weights_and_macs(untrained_network(name), (299, 299))
    assert counted == (weights, pytest.approx(gigamacs * 1e9, rel=0.001))


def test_full_edsr_trains_and_loads_by_the_same_command(tmp_path, coffee):
    shutil.copy(COFFEE, tmp_path)
    api.train("edsr", tmp_path, tmp_path / "edsr.safetensors", steps=1, batch=1)
    assert load_network(Network("edsr", tmp_path / "edsr.safetensors"))(
        coffee[None, :9, :7] / 255
    ).shape == (
        1,
        18,
        14,
        3,
    )


def figures(images, correct_of, psnr, npu_ms):
    defenses = ["paper:nearest", WITHOUT_JPEG, *(f"paper:{name}" for name in SR_NETWORKS[2:])]
    rows = [
        {"classifier": classifier, "defense": defense, "attack": attack, "images": images}
        | {
            "correct": correct,
            "accuracy": 100 * correct / images,
            "ci95": wilson_interval(correct, images),
        }
        for classifier in CLASSIFIERS
        for defense in defenses
        for attack in ("none", *PAPERS_ATTACKS)
        for correct in [correct_of(classifier, defense) * images // 100]
    ]
    macs = {"sesr-m2": 1, "fsrcnn": 6, "sesr-xl": 10, "edsr-base": 120}
    return {
        "robustness": rows,
        "beside_edsr": rows,
        "networks": [
            {"network": n, "macs": macs[n], "psnr_y": db} for n, db in zip(macs, psnr, strict=True)
        ],
        "latency": [
            {"defense": "paper:sesr-m2", "npu_ms": 1},
            {"defense": "paper:fsrcnn", "npu_ms": npu_ms},
        ],
    }


def as_the_paper_says(classifier, defense):
    best = {"mobilenet-v2": 44, "resnet-50": 52, "inception-v3": 72}[classifier]
    is_poor = defense == "paper:nearest" and classifier != "inception-v3"
    return best - 20 * is_poor - 5 * (defense == WITHOUT_JPEG)


def the_opposite(classifier, defense):
    is_poor = defense == "paper:nearest" and classifier == "inception-v3"
    return 20 - 15 * is_poor + 5 * (defense == WITHOUT_JPEG) + 8 * ("edsr" in defense)


def test_every_claim_can_hold_and_can_fail():
    holding = judge_claims(figures(100, as_the_paper_says, [32.5, 32.4, 33, 33.5], 2.9))
    failing = judge_claims(figures(100, the_opposite, [32.3, 32.4, 32.5, 33.5], 2))
    assert [claim["verdict"] for claim in holding] == ["reproduces"] * 15
    assert [claim["verdict"] for claim in failing] == ["does not reproduce"] * 15
    unsure = judge_claims(figures(50, as_the_paper_says, [32.5, 32.4, 33, 33.5], 2.9))
    assert {c["verdict"] for c in unsure if c["table"] in ("II", "III")} == {"too few images (50)"}


def test_reproduce_writes_four_tables(gate_data, own, tmp_path, monkeypatch):
    small = one_classifier(
        own.keywords["classifier"],
        ClassifierOptions(labels=own.keywords["labels"], input_range="0,255"),
    )
    monkeypatch.setattr(
        "edgedefense.paper.reproduction.one_classifier", lambda *_: small
    )  # to time
    monkeypatch.setattr("edgedefense.paper.reproduction._TIMED_SR", ("fsrcnn", "sesr-m2"))
    monkeypatch.setattr(
        "edgedefense.paper.reproduction.AttackSettings", partial(AttackSettings, steps=1)
    )
    (one := tmp_path / "data" / "espresso").mkdir(parents=True)
    monkeypatch.setattr("edgedefense.specs.defense.DEFAULT_FRAME", (140, 140))  # for speed
    Image.fromarray(read_frame(COFFEE, 140, 140)).save(one / COFFEE.name)
    result = cli(
        "reproduce",
        "--data",
        one.parent,
        "--quick",
        "-o",
        tmp_path / "tables.md",
        "--html",
        tmp_path / "page.html",
    )
    assert result.exit_code == 0, result.stderr
    assert "too few images (1)" in result.stdout
    text = (tmp_path / "tables.md").read_text()
    for phrase in ("Table I:", "Table II:", "Table III:", "Table IV:", "weights are missing"):
        assert phrase in text
    assert "too few images (1)" in (tmp_path / "page.html").read_text()
    assert text.count("| paper:edsr-base | 1 of 1 |") == len(CLASSIFIERS)
    assert_refused(
        cli("reproduce", "--data", gate_data, "-o", one / COFFEE.name), "not an earlier report"
    )
