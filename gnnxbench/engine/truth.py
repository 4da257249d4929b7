"""Ground truth, which metrics read. It is kept apart from the graph, so no probe can reach it."""

from functools import cached_property

import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.engine.field import Field, Over
from gnnxbench.engine.graph import Graph
from gnnxbench.engine.reading import TRUTH, Record


class Truth:
    def __init__(self, graphs: list[Record], graph: Graph) -> None:
        self.graph = graph
        self._given = {
            key: [each.get(key) for each in graphs]
            for key in TRUTH
            if any(key in each for each in graphs)
        }

    def __bool__(self) -> bool:
        return bool(self._given)

    def _mask(self, key: str, ptr: Tensor) -> Tensor | None:
        if key not in self._given:
            return None
        masks = []
        for given, count in zip(self._given[key], ptr.diff().tolist(), strict=True):
            mask = torch.zeros(count) if given is None else torch.as_tensor(given)
            if mask.shape[:1] != (count,):
                raise InputError(f"{key} must have {count} rows, not shape {list(mask.shape)}")
            masks.append((mask > 0).flatten(1).any(1) if mask.dim() > 1 else mask > 0)
        return torch.cat([mask.to(ptr.device) for mask in masks])

    @cached_property
    def _marked(self) -> dict[Over, Tensor]:
        """Masks of the whole graph. One that was not given follows from the other."""
        graph = self.graph
        nodes, edges = (
            self._mask("node_mask", graph.node_ptr),
            self._mask("edge_mask", graph.edge_ptr),
        )
        if edges is None:
            assert nodes is not None
            edges = nodes[graph.source] & nodes[graph.receiver]
        if nodes is None:
            ends = torch.cat([graph.source[edges], graph.receiver[edges]])
            nodes = torch.bincount(ends, minlength=graph.node_count) > 0
        return {"nodes": nodes, "edges": edges}

    @cached_property
    def _motif(self) -> Tensor:
        """[N] numbers that are equal for nodes joined by marked edges, and -1 for those on none."""
        graph, edges = self.graph, self._marked["edges"]
        ends = torch.stack([graph.source[edges], graph.receiver[edges]])
        matrix = coo_array(([True] * ends.size(1), ends.cpu().numpy()), (graph.node_count,) * 2)
        motif = torch.as_tensor(connected_components(matrix, directed=False)[1]).to(ends)
        return motif.where(torch.bincount(ends.flatten(), minlength=graph.node_count) > 0, -1)

    def labels(self, field: Field, over: Over, own: bool = True) -> Tensor:
        """Which nodes or edges of the field are true for their target."""
        ids = field.nodes if over == "nodes" else field.edges
        target = field.targets[field.owner(over)]
        if "edge_truth" in self._given and field.depth is not None:
            return self._listed(target, ids, over)
        marked = self._marked[over][ids]
        if field.depth is None or not own:
            return marked
        motif = self._motif[ids if over == "nodes" else field.nodes[field.receiver]]
        return marked & ((motif == self._motif[target]) | (self._motif[target] < 0))

    def _listed(self, target: Tensor, ids: Tensor, over: Over) -> Tensor:
        graph = self.graph
        pairs = torch.as_tensor(self._given["edge_truth"][0]).to(ids)
        if (
            pairs.dim() != 2
            or len(pairs) != 2
            or ((pairs[1] < 0) | (pairs[1] >= graph.edge_count)).any()
        ):
            raise InputError("edge_truth must be [2, pairs]: target nodes, and edge columns")
        whose, true = pairs
        if over == "nodes":
            whose, true = whose.repeat(2), torch.cat([graph.source[true], graph.receiver[true]])
        return torch.isin(ids * graph.node_count + target, true * graph.node_count + whose)
