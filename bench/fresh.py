"""Measurements that need a new process. This module imports little, so that it starts cold."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import gnnxbench
from bench.calls import FIDELITY, GNNEXPLAINER, IG


def first_call(model: Any, data: Any, targets: list[int]) -> float:
    """Seconds for the first `explain`, with the imports that it sets off."""
    start = perf_counter()
    gnnxbench.explain(model, data, IG, targets=targets, seed=0)
    return perf_counter() - start


def peak_memory(model: Any, data: Any, targets: list[int]) -> float:
    """The most resident bytes above the loaded model, over the three timed calls in turn."""
    from gnnxbench.harness.machine import measure

    def work() -> None:
        found = gnnxbench.explain(model, data, IG, targets=targets, seed=0)
        gnnxbench.explain(model, data, GNNEXPLAINER, targets=targets, seed=0)
        gnnxbench.score(model, data, found, [FIDELITY], seed=0)

    return measure(work, "cpu")[1].peak_bytes


def in_new_process(*call: Any) -> float:
    """The result of a function of this module on the arguments after it, from empty caches."""
    with TemporaryDirectory() as cache:
        done = subprocess.run(
            [sys.executable, "-m", __name__],
            input=pickle.dumps(call),
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[1],
            env={**os.environ, "GNNXBENCH_CACHE": cache, "TORCHINDUCTOR_CACHE_DIR": cache},
            check=True,
        )
    return float(done.stdout)


if __name__ == "__main__":
    function, *arguments = pickle.load(sys.stdin.buffer)
    print(function(*arguments))
