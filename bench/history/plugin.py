"""The asv plugin: commits run on this interpreter's packages, under a name that is no host's."""

import json
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import Environment
from asv.machine import Machine, MachineCollection


class Checkout(Environment):
    """Puts a commit's source first on the path. Nothing is built or installed."""

    tool_name = "checkout"

    def __init__(self, conf: Any, python: str, requirements: dict, variables: dict) -> None:
        self._requirements = requirements  # asv reads them before it stores them
        super().__init__(conf, python, requirements, variables)
        self.tree = Path(self._build_root)

    def create(self) -> None:
        os.makedirs(self._path, exist_ok=True)

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        self.checkout_project(repo, commit_hash)

    def run(self, args: list[str], env: dict[str, str], **options: Any) -> Any:
        from bench.suite import catalogue  # It imports torch, which publishing does not need.

        path = os.pathsep.join(map(str, [self.tree, self.tree / "kernels"]))
        own = {
            "PYTHONPATH": path,  # ahead of the editable install
            "ASV_PYTHONPATH": path,  # or else asv's runner takes them off the path again
            catalogue.VARIABLE: json.dumps(catalogue.NAMES),
            "OMP_NUM_THREADS": "1",
            "PYTHONHASHSEED": "0",
            # Whether glibc hands freed pages back depends on the chance layout of the heap.
            # Faulting them in again can make the same code 1.7 times slower in one process.
            "MALLOC_MMAP_MAX_": "0",
            "MALLOC_TRIM_THRESHOLD_": str(2**32),
        }
        return util.check_output([sys.executable, *args], env=env | own, **options)


def machine() -> dict[str, str]:
    """asv's description of this machine, without its host name and the name of its kernel."""
    facts = Machine.get_defaults()
    name = os.environ.get("MACHINE") or f"{facts['cpu']} {facts['num_cpu']} cores"
    return facts | {"machine": "-".join(re.findall(r"\w+", name.lower())), "os": platform.system()}


def setup() -> None:
    """asv calls this before each command. It stands in for `asv machine`."""
    facts, path = machine(), os.path.abspath(".asv/machine.json")
    Machine.hardcoded_machine_name = facts["machine"]
    MachineCollection.get_machine_file_path = staticmethod(lambda: path)
    MachineCollection.save(facts["machine"], facts)
