"""Runs that are cut short, cells that hang or die, and several workers."""

import errno
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest
from distributed import Client

import gnnxbench
from gnnxbench.harness.pools import Workers
from gnnxbench.harness.store import Store

MINE = """
import ctypes, os, signal, time
from pathlib import Path

import torch
from neighbour import POWER
from torch_geometric.nn import GCNConv, MessagePassing, Sequential

HERE = Path(__file__).parent


class Layer(MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return x_j * POWER


with torch.random.fork_rng():
    torch.manual_seed(0)
    layers = GCNConv(34, 4), Layer()
    model = Sequential("x, edge_index", [(layer, "x, edge_index -> x") for layer in layers])


def degree(model, data, target):
    print("a user's own output")
    return data.edge_index[0].bincount().float() ** POWER


def hangs(model, data, target):
    ctypes.PyDLL(None).sleep(1000)  # in native code, and holding the interpreter


def killed(model, data, target):
    os.kill(os.getpid(), signal.SIGKILL)


def greedy(model, data, target):
    return torch.empty(2**60, dtype=torch.uint8)


def quits(model, data, target):
    raise SystemExit(3)


def pauses(model, data, target):
    '''Where the test asks for it, says once whose child it is, and waits to be killed.'''
    try:
        (HERE / "armed").rename(HERE / "taken")
    except FileNotFoundError:
        return degree(model, data, target)
    (HERE / "taken").write_text(f"{os.getppid()} {os.getpid()}")
    (HERE / "taken").rename(HERE / "paused")
    time.sleep(1000)
"""
SMALL = {
    "datasets": ["karate"],
    "models": ["gcn:epochs=3"],
    "explainers": ["smoothgrad:samples=2"],
    "metrics": ["fidelity_plus"],
    "targets": 4,
    "seeds": 2,
    "devices": ["cpu"],
}


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "neighbour", raising=False)
    monkeypatch.setenv("GNNXBENCH_CACHE", str(tmp_path / "cache"))
    Path("mine.py").write_text(MINE)
    Path("neighbour.py").write_text("POWER = 2\n")


def run(out, **changes):
    return gnnxbench.run(**SMALL | changes, out=out)


def scores(out):
    return {
        (cell.model, cell.explainer.spec, cell.seed): (cell.weights.hash, cell.result.scores)
        for cell in Store(Path(out)).cells()
    }


@pytest.fixture
def serial(tmp_path, monkeypatch):
    """The scores of an unbroken run in this process, with a cache of its own."""

    def serial(**changes):
        with monkeypatch.context() as patch:
            patch.setenv("GNNXBENCH_CACHE", str(tmp_path / "serial cache"))
            run("serial", **changes)
        return scores("serial")

    return serial


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def appeared(path, *running):
    while not (path.exists() and (text := path.read_text())):
        assert all(process.poll() is None for process in running)
        time.sleep(0.05)
    return text


def test_a_disk_that_fills_at_any_write_loses_no_finished_cell(serial, monkeypatch):
    expected, sync, room = serial(seeds=1), os.fsync, 0

    def filling(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", filling)
    kept = []
    # The fields, the exhibits, two cells with their scores, the leaderboard and the report.
    for writes in range(8):
        out, room = Path(f"full after {writes}"), writes
        with pytest.raises(OSError, match=f"No space left.*{out}"):
            run(out, seeds=1)
        store = Store(out)
        kept.append(len(finished := store.cells()))
        assert all(store.explanations(cell) for cell in finished)
        room = 100
        run(out, seeds=1)
        assert scores(out) == expected
        assert store.cells()[: len(finished)] == finished
        assert not list(out.rglob("*.partial"))
    assert kept == [0, 0, 0, 0, 1, 1, 2, 2]


def test_two_runs_share_a_folder_and_a_cache_and_one_of_them_is_killed(serial):
    changes = {"explainers": [*SMALL["explainers"], "mine.py:pauses"], "seeds": 3}
    lines = (f"{key} = {json.dumps(value)}" for key, value in (SMALL | changes).items())
    Path("plan.toml").write_text("\n".join(lines))
    Path("armed").touch()
    command = "gnnxbench", "run", "--config", "plan.toml", "--jobs", "1"
    with started(*command) as first, started(*command) as second:
        parent, worker = map(int, appeared(Path("paused"), first, second).split())
        paused, other = (first, second) if parent == first.pid else (second, first)
        worker = psutil.Process(worker)
        paused.kill()
        assert other.wait() == 0
    assert scores("results") == serial(**changes)
    assert len(list(Path("cache").rglob("*.safetensors"))) == 3
    if sys.platform == "linux":
        assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE

    # Other processes gave the user's code the same hash.
    before = Store(Path("results")).cells()
    run("results", **changes)
    assert Store(Path("results")).cells() == before
    written = [path for path in Path().glob("[cr]*/**/*") if path.is_file() and path.stat().st_size]
    assert {path.suffix for path in written} == {".json", ".safetensors", ".html"}


def test_a_cell_that_hangs_or_dies_is_a_row_and_the_rest_goes_on(serial):
    bad = ["mine.py:hangs", "mine.py:killed", "mine.py:greedy", "mine.py:quits"]
    board = run("results", explainers=[*bad, "mine.py:degree"], seeds=1, timeout=8)
    rows = board.set_index("explainer")
    assert set(rows.loc[bad, "status"]) == {"failed"}
    causes = ["timed out after 8 s", "killed by SIGKILL", "allocate", "SystemExit: 3"]
    assert all(cause in rows.loc[spec, "reason"] for spec, cause in zip(bad, causes, strict=True))
    for path in Path().glob("results/cells/*.failed.json"):
        path.unlink()
    assert scores("results") == serial(explainers="mine.py:degree", seeds=1)


def test_jobs_give_the_serial_scores_and_say_that_they_shared_the_machine(serial):
    changes = {
        "models": [*SMALL["models"], "mine.py:model"],
        "explainers": ["mine.py:degree", "torch_geometric.explain:GNNExplainer:epochs=2"],
    }
    expected, state = serial(**changes), random.getstate()
    board = run("results", **changes, jobs=2)
    assert random.getstate() == state
    assert scores("results") == expected
    assert any("shared_machine" in flags for flags in board["flags"])
    assert not any(cell.result.shared_machine for cell in Store(Path("serial")).cells())
    assert not [one for one in psutil.Process().children() if "worker" in " ".join(one.cmdline())]


def test_a_local_cluster_is_encrypted_and_listens_on_loopback_only():
    def listening():
        sockets = psutil.Process().net_connections()
        return {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}

    before = listening()
    with Workers(jobs=2).open() as pool:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert pool.client.scheduler.address.startswith("tls://127.0.0.1:")
    assert listening() == before


def test_workers_need_no_shared_folder_and_one_may_be_killed(serial, tmp_path):
    changes = {"models": [*SMALL["models"], "mine.py:model"], "explainers": "mine.py:pauses"}
    expected = serial(**changes)
    Path("armed").touch()
    loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
    with ExitStack() as stack:
        background = stack.enter_context(ThreadPoolExecutor())

        def dask(folder, *arguments):
            (home := tmp_path / "elsewhere" / folder).mkdir(parents=True)
            variables = os.environ | {"GNNXBENCH_CACHE": str(home), "TMPDIR": str(home)}
            return stack.enter_context(
                started("dask", *arguments, *loopback, cwd=home, env=variables)
            )

        file = tmp_path / "scheduler.json"
        scheduler = dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", str(file))
        address = json.loads(appeared(file, scheduler))["address"]
        workers = [dask(name, "worker", address, "--no-nanny", "--nthreads", "2") for name in "ab"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2)

        def kill():
            parent = int(appeared(tmp_path / "paused", scheduler).split()[0])
            next(worker for worker in workers if worker.pid == parent).kill()

        killing = background.submit(kill)
        run("results", **changes, scheduler=address)
        killing.result(timeout=0)
        (survivor,) = (worker for worker in workers if worker.poll() is None)
        assert not psutil.Process(survivor.pid).children()

    assert scores("results") == expected
    assert len(list(Path("cache").rglob("*.safetensors"))) == 2
    assert not list(Path("elsewhere").rglob("*.safetensors"))
