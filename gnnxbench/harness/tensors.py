"""Explanations as two safetensors files. The fields are most of them, and the same for a table."""

from safetensors.torch import load, save

from gnnxbench.core.explanations import FORMAT_VERSION, Explanations
from gnnxbench.harness.cell import Packed, Result


def to_files(found: Explanations) -> Packed:
    def part(scores: bool) -> bytes:
        tensors = {
            name: tensor.contiguous().clone()
            for name, tensor in found.tensors.items()
            if (name.endswith("_scores") or name.startswith("rim_")) == scores
        }
        return save(tensors, {"format_version": str(FORMAT_VERSION)})

    return Packed(part(False), part(True))


def from_files(packed: Packed, result: Result) -> Explanations:
    assert result.explained
    tensors = load(packed.fields) | load(packed.scores)
    return Explanations(tensors, result.explained.task, result.engine, result.engine_reason or "")
