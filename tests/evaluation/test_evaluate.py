import json
import shutil

import numpy as np
import pytest
from helpers import COFFEE, assert_refused, cli, cli_json, hub_classifier, shared_data

from edgedefense import api
from edgedefense.attacks.sign_ascent import SignAscent
from edgedefense.data.datasets import open_dataset
from edgedefense.data.images import read_image, to_pixels
from edgedefense.data.sample_photos import CALIBRATION_PHOTOS, sample_frames
from edgedefense.errors import InputError
from edgedefense.evaluation import scoring
from edgedefense.evaluation.engines import scorer_of
from edgedefense.evaluation.intervals import wilson_interval
from edgedefense.evaluation.pipelines import int8_pipeline
from edgedefense.networks.float_defense import FloatDefense
from edgedefense.specs.defense import load_defense
from edgedefense.support.cache import Cache
from edgedefense.support.parallel import in_parallel


def accuracy_of(result):
    return {(r["defense"], r["threat"], r["attack"]): r["accuracy"] for r in result["results"]}


def relabelled(gate_data, folder, change, count=8):
    folder.mkdir()
    samples = open_dataset(gate_data).samples[:count]
    for sample in samples:
        shutil.copy(sample.path, folder)
    rows = "".join(f"{sample.path.name},{change(sample.label)}\n" for sample in samples)
    (folder / "labels.csv").write_text(f"filename,label\n{rows}")
    return folder


def test_gray_box_attacks_break_the_bare_classifier_but_not_the_defense(gate_data):
    result = cli_json("evaluate", "--data", gate_data, "--limit", 6)
    scores = accuracy_of(result)
    assert scores["none", "gray-box", "none"] == 100
    assert scores["none", "gray-box", "pgd"] == scores["none", "gray-box", "apgd"] == 0
    assert scores["fast", "gray-box", "pgd"] > 0
    each = [scores["fast", "gray-box", name] for name in ("fgsm", "pgd", "apgd", "di2fgsm")]
    assert scores["fast", "gray-box", "worst-case"] <= min(each)
    for row in result["results"]:
        assert (row["images"], row["precision"]) == (6, "float")
        assert row["ci95"][0] <= row["accuracy"] <= row["ci95"][1]
    assert api.evaluate(gate_data, limit=6) == result
    text = cli("evaluate", "--data", gate_data, "--limit", 6).stdout
    for phrase in ("gray-box, eps 8/255", "clean", "worst-case", "gets right"):
        assert phrase in text


@pytest.mark.parametrize("defense", ["paper", "fast"])
def test_an_attacker_who_knows_the_defense_wins_also_in_int8(gate_data, defense, request):
    settings = {"attacks": ["pgd"], "threats": ["adaptive", "known-size"], "limit": 4, "steps": 5}
    result = api.evaluate(
        gate_data, build=request.getfixturevalue(f"{defense}_build").folder, **settings
    )
    assert {row["precision"] for row in result["results"]} == {"int8"}
    scores = accuracy_of(result)
    assert scores[defense, "adaptive", "none"] > scores[defense, "adaptive", "pgd"] == 0
    if defense == "paper":  # `fast` is trained against this one
        assert scores[defense, "known-size", "pgd"] < scores[defense, "known-size", "none"]


def test_black_box_queries_the_deployed_pipeline(gate_data, none_build):
    result = api.evaluate(
        gate_data, build=none_build.folder, threats=["black-box"], queries=150, limit=6
    )
    scores = accuracy_of(result)
    assert scores["none", "black-box", "square"] < scores["none", "black-box", "none"]


def test_eps_0_changes_nothing(gate_data):
    result = api.evaluate(gate_data, attacks=["pgd", "tifgsm", "square"], eps=0, steps=1, limit=3)
    scores = accuracy_of(result)
    assert all(
        value == scores[defense, threat, "none"] for (defense, threat, _), value in scores.items()
    )


def test_the_worst_case_is_taken_image_by_image(gate_data, monkeypatch, empty_cache):
    first = read_image(open_dataset(gate_data).in_fair_order()[0].path)

    def each_attack_breaks_one_photo(pipeline, threat, name, settings, frames, labels):
        breaks = [name != "none" and (n == first).all() == (name == "fgsm") for n in frames]
        return [(frame * (not each), False) for frame, each in zip(frames, breaks, strict=True)]

    monkeypatch.setattr(scoring, "all_attacked", each_attack_breaks_one_photo)
    result = api.evaluate(gate_data, defenses=["none"], attacks=["fgsm", "pgd"], limit=2)
    assert [row["accuracy"] for row in result["results"]] == [100, 50, 50, 0]


@pytest.mark.usefixtures("every_core")
def test_attacks_are_made_once_and_an_interrupted_run_resumes(gate_data, empty_cache, monkeypatch):
    made, ascend = [], SignAscent.__call__
    settings = {"attacks": ["fgsm"], "limit": 8}

    def counted_once_finished(*arguments):  # an interrupt drops those that are under way
        made.append(found := ascend(*arguments))
        return found

    monkeypatch.setattr(SignAscent, "__call__", counted_once_finished)

    def interrupt(task, done, total):
        if task.endswith("scoring") and done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.evaluate(gate_data, defenses=["none"], progress=interrupt, **settings)
    assert 2 <= len(made) <= 8
    api.evaluate(gate_data, defenses=["none", "paper:nearest"], **settings)
    assert len(made) == 8


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:9] + b"x" + b[10:]]
)
def test_a_damaged_cache_entry_is_computed_again(empty_cache, damage):
    cache = Cache("evaluation")
    assert cache.get("key", lambda: b"first") == cache.get("key", lambda: b"second") == b"first"
    (entry,) = empty_cache.glob("*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get("key", lambda: b"third") == cache.get("key", lambda: b"fourth") == b"third"


def test_saved_attacks_keep_their_strength(gate_data, tmp_path):
    folder, common = tmp_path / "attacked", ["--attack", "pgd", "--limit", 4]
    assert cli_json("attack", "--data", gate_data, *common, "-o", folder)["images"] == 4
    settings = json.loads((folder / "attack.json").read_text())["settings"]
    assert settings.items() >= {("attack", "pgd"), ("eps", "8/255"), ("threat", "gray-box")}
    for path in folder.glob("*.png"):
        assert np.abs(read_image(path).astype(int) - read_image(gate_data / path.name)).max() == 8
    direct = accuracy_of(cli_json("evaluate", "--data", gate_data, *common))
    stored = accuracy_of(cli_json("evaluate", "--data", folder, "--attack", "none"))
    assert stored == {
        (d, "gray-box", "none"): direct[d, "gray-box", "pgd"] for d in ("none", "fast")
    }

    assert_refused(cli("attack", "--data", gate_data, "-o", folder), "is not empty")
    assert_refused(cli("evaluate", "--data", folder, "--attack", "pgd"), "already attacked")
    (folder / "attack.json").unlink()
    assert_refused(cli("evaluate", "--data", folder), "gets only 0 of", "--all-images")


def test_defend_writes_what_the_classifier_sees(tmp_path, coffee):
    result = cli_json("defend", COFFEE, COFFEE, "-o", tmp_path / "out")
    first, second = (image["defended"] for image in result["images"])
    assert (first, second) == (str(tmp_path / "out/coffee.png"), str(tmp_path / "out/coffee-2.png"))
    expected = to_pixels(FloatDefense(load_defense("fast"))(coffee)[0].numpy())
    assert (read_image(tmp_path / "out/coffee-2.png") == expected).all()
    assert_refused(cli("defend", COFFEE, __file__, "-o", tmp_path / "failed"), "not an image")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(("shift", "cure"), [(1, "subtract 1 from"), (-1, "add 1 to")])
def test_shifted_labels_are_noticed(gate_data, tmp_path, shift, cure):
    folder = relabelled(gate_data, tmp_path / "data", lambda label: label + shift)
    result = cli("evaluate", "--data", folder, "--all-images", "--limit", 1)
    assert_refused(result, "labels.csv are shifted by one", cure)


def test_wrong_images_are_left_out_unless_asked_for(gate_data, tmp_path):
    wrong = iter([0, 0, 0, 1, 0, 0, 0, 5])
    folder = relabelled(gate_data, tmp_path / "data", lambda label: label + next(wrong))
    for all_images, expected in [(False, (6, 100)), (True, (8, 75))]:
        (row,) = api.evaluate(folder, defenses=["none"], attacks=["none"], all_images=all_images)[
            "results"
        ]
        assert (row["images"], row["accuracy"]) == expected


def test_a_corrupt_image_is_named(gate_data, tmp_path):
    folder = relabelled(gate_data, tmp_path / "data", int)
    path = open_dataset(folder).samples[5].path
    path.write_bytes(path.read_bytes()[:999])
    assert_refused(cli("evaluate", "--data", folder), path.name)


def test_calibration_images_are_never_scored(none_build, tmp_path):
    from PIL import Image

    (tmp_path / "0").mkdir()
    Image.fromarray(sample_frames(CALIBRATION_PHOTOS, 1, 299, 299)[0]).save(tmp_path / "0/seen.png")
    with pytest.raises(InputError, match=r"calibrated on .*seen\.png"):
        api.evaluate(tmp_path, build=none_build.folder)


def test_the_exact_engine_is_the_firmware_and_the_quick_one_is_near(none_build, coffee):
    (image,) = api.run(none_build.folder, [COFFEE], on="host")["images"]
    classifier, logits = hub_classifier(), none_build.manifest.logits
    exact, quick = (
        scorer_of(int8_pipeline(classifier, none_build, e))(coffee[None])[0]
        for e in ("exact", "quick")
    )
    assert np.rint(exact / logits.scale + logits.zero_point).tolist() == image["logits"]
    assert quick.argmax() == exact.argmax()
    assert np.abs(quick - exact).mean() < 0.1


@pytest.mark.parametrize(
    ("defense", "limit", "points"), [("none", 100, 4), ("paper", 40, 8), ("fast", None, 2)]
)
def test_int8_is_near_float(defense, limit, points, request):
    build = request.getfixturevalue(f"{defense}_build").folder
    result = api.evaluate(
        shared_data("eval"),
        defenses=[defense],
        build=build,
        attacks=["none"],
        all_images=True,
        limit=limit,
    )
    in_float, in_int8 = (row["accuracy"] for row in result["results"])
    assert abs(in_float - in_int8) <= points


def test_wilson_intervals():
    assert wilson_interval(50, 100) == [40.38, 59.62]
    assert wilson_interval(0, 10) == [0, 27.75]
    assert wilson_interval(10, 10) == [72.25, 100]


@pytest.mark.usefixtures("every_core")
def test_parallel_work_keeps_its_order_and_reads_only_a_little_ahead():
    source = iter(range(10**6))
    results = in_parallel(str, source)
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    assert next(source) < 1000


@pytest.mark.usefixtures("every_core")
def test_threads_can_attack_resnet_side_by_side(gate_data, empty_cache):
    settings = {
        "defenses": ["none"],
        "attacks": ["pgd"],
        "limit": 4,
        "all_images": True,
        "steps": 4,
    }
    result = api.evaluate(gate_data, classifiers=["resnet-50"], **settings)
    assert accuracy_of(result)["none", "gray-box", "pgd"] == 0
