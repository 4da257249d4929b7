"""Explanations of many targets, stored flat, in memory proportional to their fields."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch_geometric.explain import Explanation as PyGExplanation

from gnnxbench.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
# Tensors by what they have a row for. Any other has one for each target. Not every method scores
# the added self-loops or the rim.
_PER_ELEMENT = {
    "node": ("nodes", "node_scores", "loop_scores"),
    "edge": ("edges", "edge_scores", "ends"),
    "rim": ("rim_scores",),
}
_KINDS = ("node", "edge")


@dataclass(frozen=True, eq=False)
class Explanation:
    """One target's field and its scores. Higher means more important."""

    target: int
    predicted: int | float  # the class; for regression, the value
    nodes: Tensor  # ids in the target's graph, ascending
    node_scores: Tensor
    edges: Tensor  # columns of its edge_index, ascending
    edge_scores: Tensor
    ends: Tensor = field(repr=False)  # [edges, 2] the two nodes of each edge
    task: Literal["node", "graph"] = field(repr=False)
    graph_size: tuple[int, int] = field(repr=False)
    graph: Mapping[str, Any] = field(repr=False)  # the user's attributes; empty once saved
    # For each node, the score of the self-loop that the layers add, if the method gives one.
    loop_scores: Tensor | None = field(default=None, repr=False)

    def to_pyg(self) -> PyGExplanation:
        """Masks of the whole graph, which are zero outside the field."""
        nodes, edges = self.graph_size
        node_mask = self.node_scores.new_zeros(nodes).index_copy_(0, self.nodes, self.node_scores)
        edge_mask = self.edge_scores.new_zeros(edges).index_copy_(0, self.edges, self.edge_scores)
        return PyGExplanation(
            node_mask=node_mask[:, None],
            edge_mask=edge_mask,
            index=self.target if self.task == "node" else None,
            **{key: self.graph[key] for key in ("x", "edge_index") if key in self.graph},
        )

    def plot(self, top: int = 30, ax: "Axes | None" = None) -> "Axes":
        """Draw the `top` edges of the field, and their nodes, shaded by score."""
        from gnnxbench.report.pictures import draw

        return draw(self, top, ax)


class Explanations(Sequence[Explanation]):
    """One `Explanation` for each target, in the order asked for."""

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        task: Literal["node", "graph"],
        engine: str,
        engine_reason: str,
        graphs: Sequence[Mapping[str, Any]] = (),
        explainer: Any = None,
    ) -> None:
        self.tensors = dict(tensors)
        self.task, self.engine, self.engine_reason = task, engine, engine_reason
        self._graphs = graphs
        self.explainer = explainer  # what made them, for metrics that rerun it; None once saved
        self._starts = {
            kind: [0, *tensors[f"{kind}_counts"].cumsum(0).tolist()]
            for kind in _PER_ELEMENT
            if f"{kind}_counts" in tensors
        }

    @property
    def targets(self) -> Tensor:
        return self.tensors["targets"]

    def __len__(self) -> int:
        return len(self.targets)

    def __repr__(self) -> str:
        return f"Explanations({len(self)} {self.task} targets, engine={self.engine!r})"

    def elements(self, start: int, stop: int) -> dict[str, Tensor]:
        """Nodes, edges and scores of the targets from `start` to `stop`, joined."""
        return {
            name: self.tensors[name][self._starts[kind][start] : self._starts[kind][stop]]
            for kind, names in _PER_ELEMENT.items()
            for name in names
            if name in self.tensors
        }

    @overload
    def __getitem__(self, index: int) -> Explanation: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Explanation | Self:
        if isinstance(index, slice):
            picked = list(range(len(self))[index])
            parts = [self.elements(0, 0), *(self.elements(each, each + 1) for each in picked)]
            tensors = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
            tensors |= {name: t[picked] for name, t in self.tensors.items() if name not in tensors}
            about = self.task, self.engine, self.engine_reason, self._graphs, self.explainer
            return type(self)(tensors, *about)
        position = range(len(self))[index]
        target = int(self.targets[position])
        nodes, edges = self.tensors["graph_sizes"][position].tolist()
        elements = self.elements(position, position + 1)
        elements.pop("rim_scores", None)
        return Explanation(
            target=target,
            predicted=self.tensors["predicted"][position].item(),
            task=self.task,
            graph_size=(nodes, edges),
            graph=self._graphs[target if self.task == "graph" else 0] if self._graphs else {},
            **elements,
        )

    def _per_target(self, kind: str, values: Tensor, reduce: str, empty: float) -> Tensor:
        owner = torch.repeat_interleave(self.tensors[f"{kind}_counts"])
        return values.new_full((len(self),), empty).scatter_reduce_(0, owner, values, reduce)

    @property
    def finite(self) -> Tensor:
        """For each target, whether all its scores are finite."""
        nodes, edges = (
            self._per_target(kind, self.tensors[f"{kind}_scores"].isfinite().long(), "amin", 1)
            for kind in _KINDS
        )
        return (nodes & edges).bool()

    @property
    def constant(self) -> Tensor:
        """For each target, whether its field has several elements and the scores rank none."""
        ranked = torch.zeros(len(self), dtype=torch.bool)
        for kind in _KINDS:
            scores = self.tensors[f"{kind}_scores"]
            low = self._per_target(kind, scores, "amin", torch.inf)
            ranked |= low < self._per_target(kind, scores, "amax", -torch.inf)
        return ~ranked & (self.tensors["node_counts"] > 1)

    def to_frame(self, top: int | None = None, over: str = "edges") -> pd.DataFrame:
        """One row for each edge, or each node, best first; only each target's `top` if given."""
        if over not in ("nodes", "edges") or (top is not None and top < 1):
            raise InputError('`over` must be "nodes" or "edges", and `top` at least 1')
        kind, tensors = over[:-1], self.tensors
        owner = torch.repeat_interleave(tensors[f"{kind}_counts"])
        columns = {"position": owner, "target": self.targets[owner], kind: tensors[over]}
        if over == "edges":
            columns["source"], columns["receiver"] = tensors["ends"].T
        columns["score"] = tensors[f"{kind}_scores"]
        frame = pd.DataFrame({name: values.numpy() for name, values in columns.items()})
        frame = frame.sort_values(["position", "score"], ascending=[True, False])
        frame = frame if top is None else frame.groupby("position").head(top)
        return frame.drop(columns="position").reset_index(drop=True)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file."""
        about = {"task": self.task, "engine": self.engine, "engine_reason": self.engine_reason}
        metadata = {"format_version": str(FORMAT_VERSION), "explanations": json.dumps(about)}
        try:
            save_file({name: t.clone() for name, t in self.tensors.items()}, path, metadata)
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                version, about = int(metadata["format_version"]), metadata["explanations"]
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError) as error:
            raise InputError(f"{path} is no file of saved explanations: {error}") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}; upgrade gnnxbench to read it")
        return cls(tensors, **json.loads(about))
