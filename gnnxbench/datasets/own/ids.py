"""Users' ids, which are names and never sizes, turned into positions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.own.table import Table


class Nodes(NamedTuple):
    table: Table
    ids: pd.Series
    graphs: pd.Series | None  # each node's

    def owners(self) -> tuple[Tensor | None, list[str]]:
        """Each node's graph, in order of appearance, and their ids."""
        if self.graphs is None:
            return None, []
        codes, ids = pd.factorize(self.graphs)
        return (torch.tensor(codes), ids.tolist()) if len(ids) > 1 else (None, [])

    def names(self) -> list[str]:
        """An id for each node that no other has."""
        return (self.ids if self.ids.is_unique else _within(self.graphs, self.ids)).tolist()


def nodes_of(edges: Table, table: Table | None) -> tuple[Nodes, Tensor]:
    """The nodes, and the edges [2, rows] between their positions."""
    ends = [edges.ids(edges.need(role)) for role in ("source", "target")]
    homes = _graphs(edges)
    nodes = _listed(_implied(edges, ends, homes) if table is None else table)
    known = nodes.ids
    if homes is not None and nodes.graphs is not None:
        known, ends = _within(nodes.graphs, known), [_within(homes, end) for end in ends]
    elif homes is not None and homes.nunique() > 1:
        raise InputError(
            f"{edges.title} says each edge's graph; {nodes.table.title} must do so too"
        )
    unique(nodes.table, known)
    edge_index = torch.stack([locate(edges, end, known, nodes.table.title) for end in ends])
    return nodes, edge_index


def unique(table: Table, ids: pd.Series) -> pd.Series:
    if not ids.is_unique:
        raise table.error(ids, ids.duplicated(), "An earlier row has that id; each needs its own")
    return ids


def locate(table: Table, cells: pd.Series, known: pd.Series, title: str) -> Tensor:
    """The position of each cell among the `known` ids. Letter case counts only where it must."""
    found = pd.Index(known).get_indexer(cells)
    if (absent := found < 0).any():
        folded = pd.Index(known.str.casefold())
        if folded.is_unique:
            found[absent] = folded.get_indexer(cells[absent].str.casefold())
        if (found < 0).any():
            raise table.error(
                cells,
                found < 0,
                f"{title} has no such id in {known.name!r}. Add it, or name the ids with id=",
            )
    return torch.tensor(found)


def _graphs(table: Table) -> pd.Series | None:
    column = table.take("graph", elsewhere=True)
    return None if column is None else table.ids(column)


def _within(graphs: pd.Series | None, ids: pd.Series) -> pd.Series:
    return (graphs + "/" + ids).rename(ids.name)


def _listed(table: Table) -> Nodes:
    if not len(table):
        raise InputError(f"{table.title} has no rows")
    graphs, column = _graphs(table), table.take_id()
    if column is None:
        table.note("there is no column of ids, so the rows are the nodes 0, 1, 2 and so on")
        column = pd.Series(range(len(table)), table.frame.index, name="the row numbers, from 0")
    ids = table.ids(column)
    # Ids that are 0 to n − 1 in any order are the positions too, as a user's model expects.
    order = pd.Index(ids).get_indexer(np.arange(len(ids)).astype(str)) if ids.is_unique else None
    if order is not None and (order >= 0).all():
        table.frame, ids = table.frame.iloc[order], ids.iloc[order]
        graphs = None if graphs is None else graphs.iloc[order]
    return Nodes(table, ids, graphs)


def _implied(edges: Table, ends: list[pd.Series], homes: pd.Series | None) -> Table:
    """The table of the nodes that the edges name."""
    graph = {} if homes is None else {homes.name: pd.concat([homes, homes]).to_numpy()}
    frame = pd.DataFrame({"id": pd.concat(ends).to_numpy(), **graph}).drop_duplicates()
    numbers = pd.to_numeric(frame["id"], errors="coerce")
    order = np.argsort((frame["id"] if numbers.isna().any() else numbers).to_numpy(), kind="stable")
    return Table(frame.iloc[order], "nodes", edges.title, edges.options, edges.notes)
