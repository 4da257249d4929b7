"""Graphs from a table of edges, a table of nodes, and perhaps a table of graphs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.joined import by_graph
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.features import features
from gnnxbench.datasets.own.ids import Nodes, locate, nodes_of, unique
from gnnxbench.datasets.own.labels import take_labels, take_split
from gnnxbench.datasets.own.objects import Given
from gnnxbench.datasets.own.table import Columns, Names, Table
from gnnxbench.datasets.own.task import assemble

Tabular: TypeAlias = Path | pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class GraphColumns(Columns):
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    graph: str | None = None
    features: Names = None  # of nodes; by default every column that has no role
    undirected: bool | None = None  # true adds the reverse edges that are not listed

    def read(self, edges: Tabular, nodes: Tabular | None, graphs: Tabular | None) -> Dataset:
        notes: list[str] = []
        edge_table = Table.of(edges, "edges", self, notes)
        node_table, graph_table = (
            None if given is None else Table.of(given, kind, self, notes)
            for given, kind in ((nodes, "nodes"), (graphs, "graphs"))
        )
        tables = [table for table in (edge_table, node_table, graph_table) if table is not None]
        for option in ("truth", "ignore", "graph"):
            for name in self.named(option):
                if not any(table.matching(name) for table in tables):
                    raise InputError(f"{option}={name}: no table has such a column")
        listed, edge_index = nodes_of(edge_table, node_table)
        limits.check("the data", "nodes", len(listed.ids))
        edge_index, on_edges = self._edges(edge_table, edge_index, len(listed.ids))
        table = listed.table

        if graph_table is None:
            (labels, class_names), parts = take_labels(table), take_split(table)
            owner, graph_ids = listed.owners()
            if owner is not None:
                first = torch.tensor(np.unique(owner.numpy(), return_index=True)[1])
                if labels is not None and not _shared(labels, first[owner]):
                    table.note("labels differ within a graph, so the graphs form one node task")
                    owner = None
                elif not all(_shared(mask, first[owner]) for mask in parts.values()):
                    raise InputError(f"{table.title}: a graph's nodes must all have one split")
            by_node = labels
            if owner is not None:
                labels = None if labels is None else labels[first]
                parts = {part: mask[first] for part, mask in parts.items()}
        else:
            owner, graph_ids = _owners(listed, graph_table)
            (labels, class_names), parts = take_labels(graph_table), take_split(graph_table)
            by_node = None if labels is None else labels[owner]
            if unused := set(graph_table.keys) - graph_table.taken - {"index"}:
                graph_table.note(f"only ids, labels and the split are read, not {sorted(unused)}")

        on_nodes, headings = self._nodes(table, by_node if class_names else None)
        names = {"class_names": class_names, "feature_names": headings or None}
        y = {} if labels is None else {"y": labels}
        if owner is None:
            data = Data(edge_index=edge_index, **on_nodes, **on_edges, **y)
            return assemble(data, labels, parts, notes, ids=listed.names(), **names)
        limits.check("the data", "graphs", len(graph_ids))
        if (across := owner[edge_index[0]] != owner[edge_index[1]]).any():
            row = edge_table.frame.index[int(across.nonzero()[0])]
            raise InputError(f"{edge_table.title}, row {row}: the edge joins two graphs; remove it")
        return assemble(
            by_graph(owner, edge_index, nodes=on_nodes, edges=on_edges, graphs=y),
            labels,
            parts,
            notes,
            ids=graph_ids,
            node_ids=listed.ids.groupby(owner.numpy()).agg(list).tolist(),
            **names,
        )

    def _nodes(self, table: Table, labels: Tensor | None) -> tuple[dict[str, Tensor], list[str]]:
        truth = table.take("truth", elsewhere=True)
        x, headings = features(table, self.named("features"), labels)
        if x is None:
            table.note("no column is a feature, so each node gets the one feature 1")
            x = torch.ones(len(table), 1)
        marks = {} if truth is None else {"node_mask": table.flags(truth).float()}
        return {"x": x} | marks, headings

    def _edges(self, table: Table, edges: Tensor, nodes: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The edges with their attributes. Column i is the table's row i."""
        found = {}
        if (weight := table.take("weight")) is not None:
            found["edge_weight"] = table.numbers(weight)
        if (truth := table.take("truth", elsewhere=True)) is not None:
            found["edge_mask"] = table.flags(truth).float()
        if (others := features(table, [])[0]) is not None:
            found["edge_attr"] = others
        one_way = ~torch.isin(edges[1] * nodes + edges[0], edges[0] * nodes + edges[1])
        if self.undirected:
            found = {name: torch.cat([values, values[one_way]]) for name, values in found.items()}
            return torch.cat([edges, edges[:, one_way].flip(0)], dim=1), found
        if self.undirected is None and one_way.any():
            table.note(
                f"{int(one_way.sum()):,} of {len(one_way):,} edges run one way only. "
                "undirected=true adds their reverses, and undirected=false ends this note"
            )
        return edges, found


def _shared(values: Tensor, first: Tensor) -> bool:
    """Whether each node has the value of the `first` node of its graph."""
    return torch.allclose(values.double(), values[first].double(), 0, 0, equal_nan=True)


def _owners(nodes: Nodes, graphs: Table) -> tuple[Tensor, list[str]]:
    if nodes.graphs is None:
        raise InputError(
            f"with {graphs.title}, the nodes need a column that says each one's graph; "
            "call it 'graph', or name it with graph="
        )
    column = graphs.take("graph", elsewhere=True)
    if column is None and (column := graphs.take("id", elsewhere=True)) is None:
        column = graphs.need("graph")
    ids = unique(graphs, graphs.ids(column))
    owner = locate(nodes.table, nodes.graphs, ids, graphs.title)
    if (empty := owner.bincount(minlength=len(ids)) == 0).any():
        raise graphs.error(ids, empty, "That graph has no nodes; remove the row")
    return owner, ids.tolist()


@dataclass(frozen=True, kw_only=True)
class Csv(GraphColumns, Source):
    """`csv:edges=edges.csv,nodes=nodes.csv`."""

    edges: Path | None = None
    nodes: Path | None = None
    graphs: Path | None = None

    by_default = False

    def load(self, files: Files) -> Dataset:
        if self.edges is None:
            raise InputError("name the files, as in csv:edges=edges.csv,nodes=nodes.csv")
        return self.read(self.edges, self.nodes, self.graphs)


def from_frames(
    edges: pd.DataFrame,
    nodes: pd.DataFrame | None = None,
    graphs: pd.DataFrame | None = None,
    *,
    name: str = "data",
    **options: Any,
) -> Given:
    """As the dataset `csv`, with its options, from DataFrames."""
    return Given(name, GraphColumns.configure(options).read(edges, nodes, graphs))
