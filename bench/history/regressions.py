"""`python -m bench.history.regressions` compares the working tree with a base commit.

It exits 1 on a regression, and 2 on bad usage. `asv continuous` times one commit after the other,
so a drift in the machine's speed passes for a change. Here both sides take each case in turn.
"""

import argparse
import io
import json
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.repo import get_repo
from asv.runner import ForkServer, run_benchmark
from asv.util import UserError, human_value
from asv_runner.discovery import list_benchmarks
from rich.console import Console
from rich.progress import track
from tabulate import tabulate

from bench.history.plugin import Checkout
from bench.history.verdict import Pair, confirm, judge

PACKAGES = ["gnnxbench", "kernels"]


@dataclass
class Case:
    benchmark: dict[str, Any]
    index: int
    name: str
    output: str = ""  # of its last run on the new side

    def measure(self, base: ForkServer, new: ForkServer, new_first: bool = False) -> Pair:
        figures = {}
        for side in (new, base) if new_first else (base, new):
            run = run_benchmark(self.benchmark, side, False, selected_idx=[self.index])
            samples = run.samples[self.index]
            figures[side] = min(samples) if samples else run.result[self.index]
            if side is new:
                self.output = run.stderr
        return figures[base], figures[new]


def cases(conf: Config, pattern: str) -> Iterator[Case]:
    """Those that match, as with asv's `--bench`, and that this machine has the device for."""
    listing = io.StringIO()
    list_benchmarks(str(Path(conf.benchmark_dir).resolve()), listing)
    benchmarks = Benchmarks(conf, json.loads(listing.getvalue()), regex=pattern)
    for name, benchmark in benchmarks.items():
        benchmark.setdefault("timeout", conf.default_benchmark_timeout)
        combinations = list(product(*benchmark["params"]))
        for index in benchmarks.benchmark_selection[name]:
            if "'cuda'" not in combinations[index] or torch.cuda.is_available():
                yield Case(benchmark, index, f"{name}({', '.join(combinations[index])})")


def _git(*args: str) -> str:
    return subprocess.run(["git", *args], capture_output=True, text=True, check=True).stdout.strip()


def base_commit(name: str) -> str:
    """By default where this work left main, or on a clean main the commit before."""
    if name:
        return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    fork = _git("merge-base", "main", "HEAD")
    if fork == _git("rev-parse", "HEAD") and not _git("status", "--porcelain", *PACKAGES):
        return _git("rev-parse", "--verify", "HEAD^")
    return fork


def compare(conf: Config, commit: str, chosen: list[Case]) -> list[tuple[Case, Pair]]:
    """The cases that regressed."""
    base, new = (Checkout(conf, conf.pythons[0], {}, {}) for _ in range(2))
    new.tree = Path.cwd()
    base.create()
    base.install_project(conf, get_repo(conf), commit)
    # No thread redraws the bar, since it would compete with the timings.
    progress = partial(track, console=Console(stderr=True), auto_refresh=False)
    with ExitStack() as stack:
        sides = []
        for environment in (base, new):
            sides.append(stack.enter_context(closing(ForkServer(environment, conf.benchmark_dir))))
            sides[-1].preimport()
        measured = [(case, case.measure(*sides)) for case in progress(chosen, "Measuring")]
        failed = sum(pair[0] is None for _, pair in measured)
        compared = sum(all(f is not None and not math.isnan(f) for f in p) for _, p in measured)
        print(f"Compared {compared} of {len(chosen)} cases; {failed} fail on the base.")
        suspects = [(case, pair) for case, pair in measured if judge(case.benchmark["unit"], pair)]
        if not (compared or suspects):
            raise UserError("no case runs on both sides; choose a later BASE or another BENCH")
        regressed = []
        for case, pair in progress(suspects, f"Confirming {len(suspects)}"):
            if judge(case.benchmark["unit"], pair) == "slower":
                pair = confirm(partial(case.measure, *sides))
            if pair:
                regressed.append((case, pair))
    return regressed


def _shown(figure: float | None, unit: str) -> str:
    measured = figure is None or unit in ("seconds", "bytes")
    return human_value(figure, unit) if measured else f"{figure:.3f}"


def report(regressed: list[tuple[Case, Pair]]) -> str:
    rows, outputs = [], []
    for case, pair in regressed:
        unit = case.benchmark["unit"]
        rows.append([case.name, *(_shown(each, unit) for each in pair), judge(unit, pair)])
        if pair[1] is None:
            outputs.append(f"{case.name}\n{case.output}")
    table = tabulate(rows, ["Case", "Base", "Now", "Regression"], disable_numparse=True)
    return "\n\n".join([*outputs, table])


def main() -> int:
    parser = argparse.ArgumentParser(prog="make regressions", description=__doc__)
    parser.add_argument("--base", default="", help=base_commit.__doc__)
    parser.add_argument("--bench", default="", help="a regular expression for the cases' names")
    given, conf = parser.parse_args(), Config.load()
    try:
        commit = base_commit(given.base)
        if not (chosen := list(cases(conf, given.bench))):
            parser.error(f"BENCH={given.bench} matches no case that runs on this machine")
        print(f"Base: {_git('log', '-1', '--format=%h %s', commit)}", flush=True)
        regressed = compare(conf, commit, chosen)
    except subprocess.CalledProcessError as error:
        parser.error(f"give a commit as BASE; `{' '.join(error.cmd)}` says: {error.stderr.strip()}")
    except re.error as error:
        parser.error(f"BENCH={given.bench} is no regular expression: {error}")
    except UserError as error:
        parser.error(str(error))
    print(report(regressed) if regressed else "No regressions.")
    return int(bool(regressed))


if __name__ == "__main__":
    sys.exit(main())
