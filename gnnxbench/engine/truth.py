"""Ground truth, which metrics read. It is kept apart from the graph that models and probes see."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.field import Field, Over
from gnnxbench.engine.graph import Graph, offsets
from gnnxbench.engine.reading import TRUTH
from gnnxbench.engine.records import Records


class Tokens(NamedTuple):
    """The tokens of a field's documents, joined."""

    owner: Tensor
    rows: Tensor  # of the field; -1 for a token that has no node
    marked: Tensor


class Truth:
    def __init__(self, graphs: Records, graph: Graph) -> None:
        self.graph, self._graphs = graph, graphs

    @cached_property
    def _keys(self) -> set[str]:
        return self._graphs.keys.intersection(TRUTH)

    def __bool__(self) -> bool:
        return bool(self._keys - {"token_mask"})

    def require(self, tokens: bool = False) -> None:
        parts = (each for key in ("token_mask", "token_node") for each in self._graphs.values(key))
        if tokens and ("token_mask" not in self._keys or any(each is None for each in parts)):
            raise Unsupported("scores of tokens need documents, with token_node and token_mask")
        if not (tokens or self):
            raise Unsupported("there is no ground truth; set data.edge_mask or data.node_mask")

    def _columns(self, key: str, given: Any, count: int) -> Tensor:
        """One graph's mask as [count, k]."""
        mask = torch.zeros(count) if given is None else torch.as_tensor(given)
        if mask.shape[:1] != (count,):
            raise InputError(f"{key} must have {count} rows, not shape {list(mask.shape)}")
        mask = (mask[:, None] if mask.dim() == 1 else mask.flatten(1)) > 0
        several = key == "node_masks" and mask.size(1)
        return (mask if several else mask.any(1, keepdim=True)).to(self.graph.x.device)

    def _mask(self, key: str, ptr: Tensor) -> Tensor | None:
        """[k, elements] of the whole graph."""
        if key not in self._keys:
            return None
        pairs = zip(self._graphs.values(key), ptr.diff().tolist(), strict=True)
        return torch.cat([self._columns(key, *pair) for pair in pairs]).T

    def _alternatives(self, field: Field, over: Over) -> Tensor:
        """[k, elements] of a few graphs, since one may have thousands. Those with fewer repeat."""
        pairs = zip(field.targets.tolist(), field.sizes("nodes").tolist(), strict=True)
        key = "node_masks"
        masks = [self._columns(key, self._graphs[target].get(key), n) for target, n in pairs]
        turn = torch.arange(max(mask.size(1) for mask in masks), device=field.nodes.device)
        nodes = torch.cat([mask[:, turn % mask.size(1)] for mask in masks])
        return (nodes if over == "nodes" else nodes[field.source] & nodes[field.receiver]).T

    @cached_property
    def _marked(self) -> dict[Over, Tensor]:
        """[k, elements] masks of the whole graph. One that was not given follows from the other."""
        graph = self.graph
        nodes, edges = self._mask("node_masks", graph.node_ptr), None
        if nodes is None:
            nodes = self._mask("node_mask", graph.node_ptr)
            edges = self._mask("edge_mask", graph.edge_ptr)
        if edges is None:
            assert nodes is not None
            edges = nodes[:, graph.source] & nodes[:, graph.receiver]
        if nodes is None:
            ends = torch.cat([graph.source[edges[0]], graph.receiver[edges[0]]])
            nodes = torch.bincount(ends, minlength=graph.node_count)[None] > 0
        return {"nodes": nodes, "edges": edges}

    @cached_property
    def _motif(self) -> Tensor:
        """[N] numbers that are equal for nodes joined by marked edges, and -1 for those on none."""
        graph, edges = self.graph, self._marked["edges"].any(0)
        ends = torch.stack([graph.source[edges], graph.receiver[edges]])
        matrix = coo_array(([True] * ends.size(1), ends.cpu().numpy()), (graph.node_count,) * 2)
        motif = torch.as_tensor(connected_components(matrix, directed=False)[1]).to(ends)
        return motif.where(torch.bincount(ends.flatten(), minlength=graph.node_count) > 0, -1)

    def labels(self, field: Field, over: Over, own: bool = True, rim: bool = False) -> Tensor:
        """[k, elements]: which of the field's are true for their target, in each valid truth."""
        if field.depth is None and "node_masks" in self._keys:
            return self._alternatives(field, over)
        ids, rows = field.nodes, field.members[0]
        if over == "edges":
            ids = torch.cat([field.edges, field.rim.edges]) if rim else field.edges
            rows = field.ends(rim)[1]
        target = field.targets[field.node_owner[rows]]
        if self._by_target(field):
            return self._listed(target, ids, over)[None]
        marked = self._marked[over][:, ids]
        if field.depth is None or not own:
            return marked
        motif = self._motif[field.nodes[rows]]
        return marked & ((motif == self._motif[target]) | (self._motif[target] < 0))

    def loop_labels(self, field: Field, own: bool) -> Tensor:
        """[k, n]: an added self-loop is true if its node is, but is on no list of true edges."""
        labels = self.labels(field, "nodes", own)
        return torch.zeros_like(labels) if self._by_target(field) else labels

    def _by_target(self, field: Field) -> bool:
        return "edge_truth" in self._keys and field.depth is not None

    def _listed(self, target: Tensor, ids: Tensor, over: Over) -> Tensor:
        graph = self.graph
        pairs = torch.as_tensor(self._graphs[0]["edge_truth"]).to(ids)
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

    def tokens(self, field: Field) -> Tokens:
        documents = [self._graphs[target] for target in field.targets.tolist()]
        nodes, marked = (
            torch.cat([document[key] for document in documents]).to(field.nodes.device)
            for key in ("token_node", "token_mask")
        )
        counts = nodes.new_tensor([len(document["token_node"]) for document in documents])
        owner, sizes = torch.repeat_interleave(counts), field.sizes("nodes")
        if len(marked) != len(nodes) or (nodes >= sizes[owner]).any():
            raise InputError("token_node must give a node, or -1, for each entry of token_mask")
        return Tokens(owner, (nodes + offsets(sizes)[owner]).where(nodes >= 0, -1), marked > 0)
