"""Kills, full disks, shared caches and limits."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import assert_refused, cli, cli_json, contents, in_own_process, save
from PIL import Image

from edgedefense import api
from edgedefense.builds.folder import open_build
from edgedefense.errors import InputError
from edgedefense.specs.weights_file import load_weights
from edgedefense.support.staging import PREVIOUS, staging_beside


def start(*arguments, **options):
    command = [sys.executable, "-m", "edgedefense", *map(str, arguments)]
    return psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, process):
    while not (found := condition()):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_keeps_the_last_one_and_leaves_no_child(own, tmp_path, number, monkeypatch):
    monkeypatch.setenv("EDGEDEFENSE_CACHE", str(cache := tmp_path.with_name("stopped builds")))
    build = ["build", *own.options, "-o", tmp_path / "build"]
    cli_json(*build)
    before, changed = contents(tmp_path), [*build, "--sram", f"{1000 + number}K"]
    process = start(*changed, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))

    def velas():
        with suppress(psutil.Error):
            return [c for c in process.children() if c.cmdline()[1:3] == ["-m", "ethosu.vela"]]

    children = wait_for(velas, process)
    for child in children:
        child.suspend()  # so that none ends by itself
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    _, alive = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert contents(tmp_path) == before
    cli_json(*changed)
    assert not list(cache.glob("builds/.*"))


def test_a_kill_between_the_two_renames_loses_no_build(own_build, tmp_path):
    left = tmp_path / ".build.abc.edgedefense-partial"
    (left / PREVIOUS).mkdir(parents=True)
    (left / PREVIOUS / "notes.txt").write_text("mine")
    with staging_beside(tmp_path / "build") as running, staging_beside(tmp_path / "build"):
        assert running.is_dir()
    assert contents(tmp_path).keys() == {Path("build/notes.txt")}


def test_a_killed_attack_leaves_no_folder_and_resumes(own, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEDEFENSE_CACHE", str(tmp_path / "cache"))
    attack = [
        "attack",
        "--data",
        own.scored,
        *own.options,
        "--steps",
        40,
        "-o",
        tmp_path / "out/attacked",
    ]
    process = start(*attack)
    wait_for(lambda: list(tmp_path.glob("cache/evaluation/*/[!.]*")), process)
    process.kill()
    process.communicate()
    assert not (tmp_path / "out/attacked").exists()
    kept = {path: path.stat().st_ino for path in tmp_path.glob("cache/evaluation/*/[!.]*")}
    assert cli_json(*attack)["images"] == len(list(tmp_path.glob("out/attacked/*.png"))) > 0
    assert all(path.stat().st_ino == inode for path, inode in kept.items())
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["attacked"]


@pytest.mark.parametrize("command", ["build", "train", "attack", "evaluate"])
def test_a_full_disk_leaves_earlier_results_whole(own, own_build, tmp_path, monkeypatch, command):
    scored, out = (
        ["--data", own.scored, "--attack", "fgsm", "--limit", 3, *own.options],
        tmp_path / "out",
    )
    arguments = {
        "build": ["--defense", "paper", *own.options, "-o", out],
        "train": [
            "sesr-m2",
            "--data",
            own.photos,
            "--steps",
            2,
            "--batch",
            1,
            "--overwrite",
            "-o",
            out,
        ],
        "attack": [*scored, "-o", out],
        "evaluate": [*scored, "--save-baseline", out],
    }[command]
    if command != "attack":
        cli_json(command, *arguments)
    before, write = contents(tmp_path), Path.write_bytes

    def half_written(path, content):
        if not Path(path).is_relative_to(tmp_path):
            return write(path, content)
        write(Path(path), content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_written)
        patch.setattr("shutil.copyfile", lambda source, to, **_: half_written(to, b"ab"))
        assert_refused(failed := cli(command, *arguments), "No space left", exit_code=1)
    assert len(failed.stderr) < 400
    assert contents(tmp_path) == before
    cli_json(command, *arguments)


@pytest.mark.usefixtures("every_core")
def test_two_commands_share_a_cache(own, tmp_path):
    environment = {**os.environ, "EDGEDEFENSE_CACHE": str(tmp_path / "cache")}
    both = [start("build", *own.options, "-o", tmp_path / name, env=environment) for name in "ab"]
    assert [process.communicate(timeout=200)[1] for process in both] == ["", ""]
    assert open_build(tmp_path / "a").manifest == open_build(tmp_path / "b").manifest


def capped(gibibytes, seconds):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (int(gibibytes * 2**30),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    return {"preexec_fn": limit, "env": {**os.environ, "OPENBLAS_NUM_THREADS": "1"}}


def test_a_200_megapixel_photo_loads(own_build, tmp_path):
    Image.new("RGB", (16320, 12240), (200, 30, 30)).save(tmp_path / "phone.jpg")
    result = in_own_process(
        "run", own_build.folder, tmp_path / "phone.jpg", "--on", "host", **capped(2, 60)
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("gibibytes", "status"), [(1.8, 0), (0.8, 2)])
def test_a_289_megapixel_png_is_held_once_or_refused(own_build, giant_png, gibibytes, status):
    run = ["run", own_build.folder, giant_png, "--on", "host"]
    result = in_own_process(*run, **capped(gibibytes, 60))
    assert result.returncode == status, result.stderr
    assert ("too little memory to read" in result.stderr) == bool(status)


@pytest.fixture(scope="module")
def giant_png(tmp_path_factory):
    path = tmp_path_factory.mktemp("giant") / "scan.png"
    Image.new("LA", (17_000, 17_000), (90, 200)).save(path, compress_level=1)
    return path


@pytest.mark.parametrize("command", ["train", "optimize", "attack", "evaluate", "report_latency"])
def test_a_file_that_appears_during_a_run_is_not_replaced(own, own_build, tmp_path, command):
    output = tmp_path / "out.keras"

    def intrude(*_):
        output.write_text("mine")

    arguments, options = {
        "train": (["sesr-m2", own.photos, output], {"steps": 2, "batch": 1}),
        "optimize": (["classifier", own.photos, output], {"steps": 2, "batch": 2, **own.keywords}),
        "attack": ([own.scored, output], {"build": own_build.folder, "limit": 1}),
        "evaluate": (
            [own.scored],
            {"build": own_build.folder, "limit": 1, "save_baseline": output},
        ),
        "report_latency": ([[own_build.folder]], {"html": output}),
    }[command]
    with pytest.raises(InputError, match=r"out\.keras"):
        getattr(api, command)(*arguments, **options, progress=intrude)
    assert output.read_text() == "mine"
    if command == "optimize":
        with pytest.raises(InputError, match=r"other settings \(frame_size\)"):
            checkpoint = load_weights(path := next(tmp_path.glob("*.checkpoint.safetensors")))
            checkpoint.training["settings"]["frame_size"][0] += 1
            save(path, checkpoint)
            api.optimize(*arguments, **options, overwrite=True)
    if command == "train":
        tasks = []
        api.train(
            *arguments, **options, overwrite=True, progress=lambda task, *_: tasks.append(task)
        )
        assert "training sesr-m2" not in tasks


def test_input_past_a_limit_is_refused_at_once(own, own_build, tmp_path):
    (tmp_path / "bomb.ppm").write_bytes(b"P6 20000 20000 255 ")
    for name in (
        "huge.keras",
        "huge.toml",
        "huge.txt",
        "huge.png",
        "huge.safetensors",
        "manifest.json",
    ):
        with (tmp_path / name).open("wb") as file:
            file.truncate(5 << 30)
    for arguments, limit in [
        (["run", own_build.folder, "bomb.ppm"], "300,000,000 pixels"),
        (["run", own_build.folder, "huge.png"], "2 GiB"),
        (["build", "--frame-size", "99999x99999"], "1,023"),
        (["build", "--classifier", "huge.keras"], "1 GiB"),
        (["build", "--target", "huge.toml"], "1 MiB"),
        (["build", *own.options, "--labels", "huge.txt"], "8 MiB"),
        (["build", "--defense", "huge.safetensors"], "damaged"),
        (["report-latency", "."], "not a build"),
    ]:
        result = in_own_process(*arguments, cwd=tmp_path, **capped(0.5, 10))
        assert (result.returncode, limit in result.stderr) == (2, True), result.stderr
