"""Results folders with chosen scores and explanations."""

import numpy as np
from typer.testing import CliRunner

from gnnxbench.cli.commands import app
from gnnxbench.harness.cell import Choice, Explained, digest
from gnnxbench.harness.store import Store

# Markup in HTML, LaTeX and Markdown, and a formula in a spreadsheet.
ODD = (
    "=1+1</script><img src=x onerror=\"document.title='run'\">'**a**_b_ [c](d) | \\e{f}$g$&%#~^`h`"
)


def call(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def folder_of(path, *cells):
    store = Store(path)
    store.create()
    for cell in cells:
        store.put(cell)
    return path


def named(spec, **options):
    return Choice(spec=spec, options=options)


def changed(record, **changes):
    return record.model_copy(update=changes)


def explanations(ends, edge_scores, node_scores, task="graph", target=0):
    """Of one target, whose field is the whole graph."""
    import torch

    from gnnxbench.core.explanations import Explanations

    nodes, edges = len(node_scores), len(ends)
    tensors = {
        "targets": [target],
        "predicted": [1],
        "graph_sizes": [[nodes, edges]],
        "node_counts": [nodes],
        "edge_counts": [edges],
        "nodes": np.arange(nodes),
        "edges": np.arange(edges),
        "ends": np.array(ends, dtype=np.int64).reshape(-1, 2),
        "node_scores": np.array(node_scores, dtype=np.float32),
        "edge_scores": np.array(edge_scores, dtype=np.float32),
    }
    return Explanations({k: torch.as_tensor(v) for k, v in tensors.items()}, task, "fused", "")


def put_explained(path, cell, found, **facts):
    from gnnxbench.harness.tensors import to_files

    packed = to_files(found)
    hashes = {name: digest(content) for name, content in packed._asdict().items()}
    result = changed(cell.result, explained=Explained(task=found.task, code=None, **hashes))
    exhibits = dict.fromkeys(found.targets.tolist(), facts)
    Store(folder_of(path)).put(changed(cell, result=result), packed, exhibits)
