"""Our explainers inside PyG's `Explainer`."""

import logging
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.explain import ExplainerAlgorithm, Explanation
from torch_geometric.explain.config import ExplanationType, MaskType, ModelTaskLevel

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer
from gnnxbench.harness.bound import Bound, Explanations

# What describes a batch as a whole. The engine supplies these anew.
_OF_THE_BATCH = ("batch", "ptr", "batch_size", "num_graphs")


class Algorithm(ExplainerAlgorithm):
    """An explainer of gnnxbench, as the `algorithm` of PyG's `Explainer`.

    Masks hold the scores as they are, and zero outside the field. For several indices at once, an
    element has the highest of its scores. `options` are those of `bind`.
    """

    def __init__(self, explainer: str | Explainer, *, seed: int = 0, **options: Any) -> None:
        super().__init__()
        self.explainer, self.seed, self.options = EXPLAINERS.create(explainer), seed, options

    def __repr__(self) -> str:
        return f"Algorithm({EXPLAINERS.describe(self.explainer)!r})"

    def supports(self) -> bool:
        config = self.explainer_config
        refusals = {
            'explains predictions; use explanation_type="model"': (
                config.explanation_type != ExplanationType.model
            ),
            'scores whole nodes; use node_mask_type="object" or None': (
                config.node_mask_type not in (None, MaskType.object)
            ),
            "explains nodes and graphs, not links": (
                self.model_config.task_level == ModelTaskLevel.edge
            ),
        }
        for refusal, applies in refusals.items():
            if applies:
                logging.getLogger("gnnxbench").error("%r %s", self, refusal)
        return not any(refusals.values())

    def forward(
        self,
        model: nn.Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        target: Tensor | None = None,
        index: int | Tensor | None = None,
        **kwargs: Any,
    ) -> Explanation:
        if not isinstance(x, Tensor):
            raise Unsupported("heterogeneous graphs are not supported; pass tensors")
        config, masks = self.model_config, self.explainer_config
        level, batch = config.task_level.value, kwargs.get("batch")
        given = {key: value for key, value in kwargs.items() if key not in _OF_THE_BATCH}
        data = Data(x=x, edge_index=edge_index, **given)
        head = {"mode": config.mode.value, "return_type": config.return_type.value}
        if level == "node":
            data.batch, batch = batch, None
        elif batch is not None:
            data = _split(data, batch)
        bound = Bound(model, data, **head | self.options)
        if bound.binding.pooled != (level == "graph"):
            raise InputError(
                f'task_level is "{level}", but the model returns no row for each {level}'
            )
        found = bound.explain(self.explainer, index, seed=self.seed)

        explanation, graph = Explanation(), bound.binding.graph
        if masks.node_mask_type is not None:
            nodes = _mask(found, "node", graph.node_ptr, batch)
            explanation.node_mask = nodes.to(x.device, graph.x.dtype)[:, None]
        if masks.edge_mask_type is not None:
            home = None if batch is None else batch[edge_index[0]]
            edges = _mask(found, "edge", graph.edge_ptr, home)
            explanation.edge_mask = edges.to(x.device, graph.x.dtype)
        return explanation


def _mask(found: Explanations, kind: str, ptr: Tensor, home: Tensor | None) -> Tensor:
    """Over all nodes or edges. In a batch, `home` has the graph of each."""
    ids, scores = found.tensors[f"{kind}s"], found.tensors[f"{kind}_scores"]
    if home is not None:
        owner = found.targets.repeat_interleave(found.tensors[f"{kind}_counts"])
        ids = home.cpu().argsort(stable=True)[ptr.cpu()[owner] + ids]
    return scores.new_zeros(int(ptr[-1])).scatter_reduce(0, ids, scores, "amax", include_self=False)


def _split(data: Data, batch: Tensor) -> list[Data]:
    """The graphs of a batch, with their nodes and edges in the order in which they come."""
    count = int(batch.max()) + 1
    graphs = [data.subgraph(batch == position) for position in range(count)]
    for key, value in data.items():
        own = data.is_node_attr(key) or data.is_edge_attr(key)
        if not own and torch.is_tensor(value) and value.shape[:1] == (count,):
            for graph, row in zip(graphs, value.split(1), strict=True):
                graph[key] = row
    return graphs
