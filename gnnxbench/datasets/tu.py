"""The text format of the TU collection (Morris et al. 2020)."""

from collections.abc import Iterable
from typing import IO

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, index_to_mask, one_hot

from gnnxbench.datasets.joined import by_graph


def table(part: str, lines: IO[bytes] | Iterable[str]) -> Tensor:
    """[rows, columns] of the file that is named after `part`."""
    dtype = np.float32 if part.endswith("attributes") else np.int64
    return torch.from_numpy(np.loadtxt(lines, dtype, delimiter=",", ndmin=2))


def encoded(tables: dict[str, Tensor], kind: str) -> Tensor | None:
    """The attributes of each "node" or "edge", and then its labels one-hot, as in PyG."""
    blocks = [tables[part]] if (part := f"{kind}_attributes") in tables else []
    for column in tables.get(f"{kind}_labels", torch.empty(0, 0)).T:
        blocks.append(one_hot(column - column.min()))
    return torch.cat(blocks, dim=1) if blocks else None


def graphs(tables: dict[str, Tensor], y: Tensor | None, **nodes: Tensor) -> list[Data]:
    """The graphs of the files' `tables`, by part, with edges in PyG's order."""
    owner = tables["graph_indicator"][:, 0] - 1
    given = {"edge_attr": encoded(tables, "edge"), "edge_mask": tables.get("edge_gt")}
    edges = {name: values for name, values in given.items() if values is not None}
    # Each attribute is sorted along with its pair, since the file's order is not PyG's.
    edge_index, values = coalesce(tables["A"].T - 1, list(edges.values()), num_nodes=len(owner))
    edges = dict(zip(edges, values, strict=True))
    x = encoded(tables, "node")
    nodes["x"] = torch.ones(len(owner), 1) if x is None else x
    if "edge_mask" in edges:
        marked = edges["edge_mask"][:, 0] > 0
        edges["edge_mask"] = marked.float()
        nodes["node_mask"] = index_to_mask(edge_index[:, marked].flatten(), len(owner)).float()
    if "node_gt" in tables:
        nodes["node_mask"] = (tables["node_gt"][:, 0] > 0).float()
    labels = {} if y is None else {"y": y}
    return by_graph(owner, edge_index, nodes=nodes, edges=edges, graphs=labels)
