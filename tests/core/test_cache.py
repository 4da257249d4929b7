"""The cache of tensors heals itself, and processes can share it."""

import subprocess
import sys

import pytest
import torch

from gnnxbench import InputError
from gnnxbench.core.cache import Stored, remember

RACER = """
import sys, time, torch
from pathlib import Path
from gnnxbench.core.cache import Stored, remember

def make():
    print("made")
    time.sleep(0.3)
    return Stored({"x": torch.arange(10**5)}, {})

print("ready", flush=True)
input()
print(int(remember(Path(sys.argv[1]), {}, make).tensors["x"].sum()))
"""


def make():
    return Stored({"x": torch.arange(50)}, {"count": 50})


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content[:-1] + b"\x01",
        lambda content: b"\xff" * 8 + content[8:],
        lambda content: content.replace(b": 50}", b": 51}"),
    ],
    ids=["empty", "cut", "tensor", "header", "facts"],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    remember(tmp_path, {"a": 1}, make)
    (path,) = tmp_path.glob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    for maker in (make, lambda: pytest.fail("it was not stored again")):
        stored = remember(tmp_path, {"a": 1}, maker)
        assert (stored.tensors["x"].tolist(), stored.facts) == ([*range(50)], {"count": 50})


def test_of_two_processes_one_makes_the_entry_and_both_get_it(tmp_path):
    command, pipe = [sys.executable, "-c", RACER, tmp_path], subprocess.PIPE
    racers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) for _ in range(2)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 2
    for racer in racers:
        print(file=racer.stdin, flush=True)
    said = sorted(word for racer in racers for word in racer.communicate()[0].split())
    assert said == ["4999950000", "4999950000", "made"]


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="GNNXBENCH_CACHE"):
        remember(tmp_path / "file/models", {}, make)
