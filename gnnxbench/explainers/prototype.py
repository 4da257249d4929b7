"""A model-level explanation: a small subgraph that stands for a whole class."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gnnxbench.core.explanations import Explanation
from gnnxbench.engine import Binding

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Prototype:
    label: int  # the class
    probability: float  # of that class, on the prototype alone
    graph: int  # the position of the graph that it is cut from
    nodes: Tensor  # ids in that graph, ascending
    edges: Tensor = field(repr=False)  # columns of its edge_index, ascending
    ends: Tensor = field(repr=False)  # [edges, 2] the two nodes of each edge
    atoms: Tensor | None = field(default=None, repr=False)  # of the nodes, in a molecule

    @staticmethod
    def cut(
        binding: Binding, label: int, probability: float, graph: int, nodes: Tensor
    ) -> "Prototype":
        """The subgraph that `nodes` induce."""
        whole, nodes = binding.graph.member(graph), nodes.sort().values.cpu()
        ends = binding.runner.edge_index(whole.copies(1)).T.cpu()
        edges = torch.isin(ends, nodes).all(1).nonzero().flatten()
        atoms = binding.records[graph].get("atoms")
        atoms = None if atoms is None else torch.as_tensor(atoms).cpu()[nodes]
        return Prototype(label, probability, graph, nodes, edges, ends[edges], atoms)

    def tensors(self) -> dict[str, Tensor]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        values["probability"] = torch.tensor(self.probability, dtype=torch.float64)
        return {name: torch.as_tensor(value) for name, value in values.items() if value is not None}

    @staticmethod
    def from_tensors(tensors: dict[str, Tensor]) -> "Prototype":
        values: dict[str, Any] = {name: t if t.dim() else t.item() for name, t in tensors.items()}
        return Prototype(**values)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        size, graph = int(self.nodes.max()) + 1, {}
        if self.atoms is not None:
            graph["atoms"] = self.atoms.new_zeros(size).index_copy_(0, self.nodes, self.atoms)
        flat = Explanation(
            target=self.graph,
            predicted=self.label,
            nodes=self.nodes,
            node_scores=torch.ones(len(self.nodes)),
            edges=self.edges,
            edge_scores=torch.ones(len(self.edges)),
            ends=self.ends,
            task="graph",
            graph_size=(size, int(self.edges.max()) + 1),
            graph=graph,
        )
        ax = flat.plot(top=len(self.edges), ax=ax)
        ax.set_title(f"class {self.label}, probability {self.probability:.2f}")
        return ax
