"""One-hot degrees, for models that cannot learn structure from the given features."""

from copy import copy
from typing import Literal

import torch
from torch_geometric.data import Data
from torch_geometric.utils import one_hot

from gnnxbench.models.base import Architecture

# Larger degrees share the last column. Shin et al. (2025) use 50 columns too.
MAX_DEGREE = 49


def choose_features(
    architecture: Architecture, data: Data | list[Data]
) -> tuple[Data | list[Data], Literal["given", "degree"]]:
    """The data that the model gets, and which features it has.

    One-hot in-degrees replace the constant columns, and follow the columns that vary.
    """
    mode = architecture.features
    if mode == "given" or (mode == "auto" and architecture.counts_neighbours):
        return data, "given"
    graphs = data if isinstance(data, list) else [data]
    x = torch.cat([graph.x for graph in graphs])
    varies = (x != x[0]).any(dim=0)
    if mode == "auto" and varies.any():
        return data, "given"
    degrees = [graph.edge_index[1].bincount(minlength=len(graph.x)) for graph in graphs]
    columns = one_hot(torch.cat(degrees).clamp(max=MAX_DEGREE), dtype=x.dtype)
    x = torch.cat([x[:, varies], columns], dim=1)
    copies = [copy(graph) for graph in graphs]
    for graph, rows in zip(copies, x.split([len(part) for part in degrees]), strict=True):
        graph.x = rows
    return copies if isinstance(data, list) else copies[0], "degree"
