"""What a careful user does today: PyG or Captum on each target's exact subgraph.

Every peer runs a fresh copy of the model with frozen weights, and gives one answer per target.
`items` are explanations by gnnxbench, which name the targets and the fields to answer for.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from captum.attr import IntegratedGradients
from torch import Tensor, nn
from torch_geometric.explain import CaptumExplainer, Explainer, ExplainerAlgorithm, GNNExplainer

from bench.workloads import Subgraph, Workload

# Floats in the widest activation of a hand-batched pass. Passes four times as large or as small
# are no faster: large ones fall out of the cache.
PASS_FLOATS = 2**19
GPU_PASS_FLOATS = 2**28  # there only the memory limits them


def _frozen(work: Workload) -> nn.Module:
    return deepcopy(work.model).requires_grad_(False)


def _among(ascending: Tensor, ids: Tensor) -> Tensor:
    return torch.searchsorted(ascending, ids.to(ascending.device))


def _explainer(work: Workload, algorithm: ExplainerAlgorithm, **masks: str) -> Explainer:
    level = "graph" if work.hops is None else "node"
    config = {"mode": "multiclass_classification", "task_level": level, "return_type": "raw"}
    return Explainer(_frozen(work), algorithm, "model", config, **masks)


def captum(work: Workload, items: Sequence[Any], steps: int) -> list[Tensor]:
    """Node scores by integrated gradients, through PyG's `CaptumExplainer`: one step a pass."""
    algorithm = CaptumExplainer(IntegratedGradients, n_steps=steps, method="riemann_middle")
    explainer = _explainer(work, algorithm, node_mask_type="attributes")
    answers = []
    for item in items:
        graph = work.subgraph(item.target)
        found = explainer(graph.x, graph.edge_index, index=graph.row)
        answers.append(found.node_mask.norm(dim=1)[_among(graph.nodes, item.nodes)])
    return answers


def captum_stacked(work: Workload, items: Sequence[Any], steps: int) -> list[Tensor]:
    """The same with all steps in one pass, which only layers that take [steps, n, F] allow."""
    model = _frozen(work)
    method = IntegratedGradients(lambda x, graph: stacked(model, graph, x))
    answers = []
    for item in items:
        graph = work.subgraph(item.target)
        found = method.attribute(
            graph.x.unsqueeze(0),
            target=int(item.predicted),
            additional_forward_args=(graph,),
            n_steps=steps,
            method="riemann_middle",
        )
        answers.append(found[0].norm(dim=1)[_among(graph.nodes, item.nodes)])
    return answers


class StartedGNNExplainer(GNNExplainer):
    """PyG's GNNExplainer, from the logits `start` in place of random ones."""

    start: Tensor

    def _initialize_masks(self, x: Tensor, edge_index: Tensor) -> None:
        self.edge_mask = nn.Parameter(self.start)


def gnnexplainer(work: Workload, items: Sequence[Any], epochs: int) -> list[Tensor]:
    """Edge scores by PyG's GNNExplainer, whose masks start at the items' edge scores."""
    algorithm = StartedGNNExplainer(epochs=epochs)
    explainer = _explainer(work, algorithm, edge_mask_type="object")
    answers = []
    for item in items:
        graph = work.subgraph(item.target)
        field = _among(graph.edges, item.edges)
        start = item.edge_scores.logit().to(field.device)
        algorithm.start = start.new_zeros(len(graph.edges)).index_copy(0, field, start)
        answers.append(explainer(graph.x, graph.edge_index, index=graph.row).edge_mask[field])
    return answers


def loop(model: nn.Module, graph: Subgraph, x: Tensor) -> Tensor:
    """The target's outputs [V, classes] for the features x [V, n, F], one pass each."""
    return torch.stack([model(rows, graph.edge_index)[graph.row or 0] for rows in x])


def stacked(model: nn.Module, graph: Subgraph, x: Tensor) -> Tensor:
    """The same in one pass, with the variants on a leading axis."""
    out = model(x, graph.edge_index)
    return out if graph.row is None else out[:, graph.row]


def union(model: nn.Module, graph: Subgraph, x: Tensor) -> Tensor:
    """The same in one pass, over a disjoint union of the variants."""
    variants, size, _ = x.shape
    copy = torch.arange(variants, device=x.device)
    edge_index = (graph.edge_index[:, None] + copy[:, None] * size).flatten(1)
    if graph.row is None:
        return model(x.flatten(0, 1), edge_index, copy.repeat_interleave(size))
    return model(x.flatten(0, 1), edge_index)[graph.row :: size]


@torch.inference_mode()
def fidelity(
    work: Workload,
    items: Sequence[Any],
    samples: int,
    steps: int,
    run: Callable[[nn.Module, Subgraph, Tensor], Tensor],
    chunk: int | None = None,
) -> list[Tensor]:
    """Integrated fidelity of the items' node scores, written directly on PyG, which lacks it."""
    pool = torch.cat([graph.x for graph in work.data]) if work.hops is None else work.data.x
    model, device = _frozen(work), pool.device
    generator = torch.Generator(device).manual_seed(0)
    floats = PASS_FLOATS if pool.is_cpu else GPU_PASS_FLOATS
    widest = max(max(weight.shape) for weight in model.parameters())
    answers = []
    for item in items:
        graph = work.subgraph(item.target)
        ranked = item.nodes[item.node_scores.argsort(descending=True)]
        ranked = _among(graph.nodes, ranked)
        size, sizes = len(ranked), min(len(ranked), steps)
        # Only the field gets noise, and one draw serves all the steps of a sample.
        shape = (samples * size, pool.shape[1])
        noise = pool.gather(0, torch.randint(len(pool), shape, generator=generator, device=device))
        table = torch.cat([graph.x, noise])
        choice = torch.arange(len(graph.x), device=device).repeat(samples, sizes, 1)
        noisy = torch.arange(len(graph.x), len(table), device=device).view(samples, size)
        for step in range(sizes):
            kept = size * (2 * step + 1) // (2 * sizes)
            choice[:, step, ranked[kept:]] = noisy[:, kept:]
        passes = choice.flatten(0, 1).split(chunk or max(1, floats // (len(graph.x) * widest)))
        outs = [run(model, graph, nn.functional.embedding(rows, table)) for rows in passes]
        answers.append((torch.cat(outs).argmax(1) == item.predicted).double().mean())
    return answers
