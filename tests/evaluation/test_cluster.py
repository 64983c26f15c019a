import ipaddress
import os
import signal

import psutil
import pytest
from distributed import LocalCluster
from helpers import assert_refused, cli

from edgedefense import api
from edgedefense.support.files import sha256_of


def settings_for(own):
    options = {name: value for name, value in own.keywords.items() if name != "classifier"}
    return {"classifiers": [own.keywords["classifier"]], "attacks": ["pgd", "di2fgsm"], **options}


def entries_of(cache):
    return {path.name: sha256_of(path) for path in (cache / "evaluation").glob("*/[!.]*")}


@pytest.mark.usefixtures("every_core")
def test_two_workers_with_one_killed_give_what_one_process_gives(own, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEDEFENSE_CACHE", str(tmp_path / "alone"))
    alone = api.evaluate(own.scored, **settings_for(own))
    monkeypatch.setenv("EDGEDEFENSE_CACHE", str(tmp_path / "sharded"))
    family, killed, listening = psutil.Process(), [], set()

    def kill_a_worker(task, done, total):
        if task.endswith("scoring") and done == 5:
            everyone = [family, *family.children()]
            sockets = (each for process in everyone for each in process.net_connections())
            listening.update(each.laddr.ip for each in sockets if each.status == "LISTEN")
            killed.append(max(family.children(), key=lambda child: child.memory_info().rss))
            os.kill(killed[0].pid, signal.SIGKILL)

    assert api.evaluate(own.scored, workers=2, progress=kill_a_worker, **settings_for(own)) == alone
    assert entries_of(tmp_path / "sharded") == entries_of(tmp_path / "alone")
    assert killed
    assert listening
    assert all(ipaddress.ip_address(address).is_loopback for address in listening)
    assert not [child for child in family.children() if "spawn_main" in " ".join(child.cmdline())]


def test_attack_joins_a_running_scheduler(own, tmp_path, empty_cache):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster:
        address, options = cluster.scheduler_address, {"limit": 4, **own.keywords}
        api.attack(own.scored, tmp_path / "joined", scheduler=address, **options)
        assert cluster.scheduler.n_tasks > 4
    api.attack(own.scored, tmp_path / "alone", **options)
    joined, alone = (
        {p.name: sha256_of(p) for p in (tmp_path / n).iterdir()} for n in ("joined", "alone")
    )
    assert joined == alone


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--workers", 0], "from 1 to"),
        (["--workers", 2, "--scheduler", "x"], "only one"),
        (["--scheduler", "nonsense://"], "no dask scheduler"),
    ],
)
def test_a_cluster_that_cannot_be_had_is_refused(own, options, cause):
    assert_refused(cli("evaluate", "--data", own.scored, *own.options, *options), cause)
