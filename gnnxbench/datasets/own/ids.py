"""Users' ids, which are names and never sizes, turned into positions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.own.names import NUMBERING, ROW_NAMES, listed
from gnnxbench.datasets.own.table import ENDS, Table, words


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
        if self.graphs is None or self.ids.is_unique:
            return self.ids.tolist()
        return _within(self.graphs, self.ids).tolist()


def nodes_of(edges: Table, table: Table | None) -> tuple[Nodes, Tensor]:
    """The nodes, and the edges [2, rows] between their positions."""
    ends = [edges.ids(edges.need(role)) for role in ENDS]
    homes = _graphs(edges)
    nodes = _listed(_implied(edges, ends, homes) if table is None else table, ends)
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


def _within(graphs: pd.Series, ids: pd.Series) -> pd.Series:
    return (graphs + "/" + ids).rename(ids.name)


def _id_column(table: Table, ends: list[pd.Series]) -> pd.Series | None:
    """The column that is named as the ids, or else the one that has each id of the edges once."""
    if (column := table.take("id")) is not None:
        return column
    free, numeric = table.free(), set(table.frame.select_dtypes("number"))
    ids = {
        name: words(table.frame[name])
        for name in free
        if name not in numeric or table.keys[name].endswith(("id", "idx", *ROW_NAMES))
    }
    wanted = {cell for end in ends for cell in end.unique()}
    fitting = [name for name, cells in ids.items() if cells.is_unique and wanted <= set(cells)]
    found = [name for name in fitting if table.keys[name] not in NUMBERING] or fitting[:1]
    if len(found) > 1:
        raise InputError(
            f"{table.title}: the columns {listed(found)} could each be the id. Name one with id="
        )
    if not found:
        return table.take_id()
    table.taken.add(found[0])
    return table.frame[found[0]]


def _listed(table: Table, ends: list[pd.Series]) -> Nodes:
    if not len(table):
        raise InputError(f"{table.title} has no rows")
    graphs, column = _graphs(table), _id_column(table, ends)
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
