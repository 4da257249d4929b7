"""Erase one message at a time, and recompute only the rows that it can change.

Those rows, the cone of the message's receiver, are copied beside the field's own. A copy reads
other copies where they exist, and else the originals, so one pass evaluates many erasures.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gnnxbench.engine.field import Field
from gnnxbench.engine.graph import offsets, runs, spans


@dataclass(frozen=True, eq=False)
class _Forked(Field):
    pooled: tuple[Tensor, Tensor] | None = None

    @property
    def members(self) -> tuple[Tensor, Tensor]:
        assert self.pooled is not None
        return self.pooled


class Fork(NamedTuple):
    field: Field
    kept: Tensor  # [e + n] False for the erased edges and loops
    # For each of the last rows of the field's output: which link is erased, and for what target.
    erasure: Tensor
    target: Tensor


def _cones(field: Field, limit: int) -> tuple[Tensor, Tensor]:
    """For each row, as a pointer and a list: the rows d steps on that lie within limit − d hops."""
    count = len(field.nodes)
    origin = row = torch.arange(field.rows(len(field.edge_ends) - 1), device=field.nodes.device)
    found = [origin * count + row]
    for distance in range(1, limit + 1):
        # A hub's edges to rows that lie too far are never followed.
        source, order = field.source[: field.edges_into(limit - distance)].sort()
        position, which = spans(offsets(torch.bincount(source, minlength=count)), row)
        found.append((origin[which] * count + field.receiver[order[position]]).unique())
        origin, row = found[-1] // count, found[-1] % count
    keys = torch.cat(found).unique()
    return offsets(torch.bincount(keys // count, minlength=count)), keys % count


def forks(field: Field, links: Tensor, limit: int, size: int) -> Iterator[Fork]:
    """`links` are edges, or e + row for a loop. A fork's copies have about `size` elements."""
    count, edges = len(field.nodes), len(field.edges)
    cone_ptr, cone = _cones(field, limit)
    into = offsets(torch.bincount(field.receiver, minlength=count))
    rows = torch.arange(count, device=links.device)
    receivers = torch.cat([field.receiver, rows])[links]
    cost = offsets(into.diff()[cone] + 1)[cone_ptr].diff()[receivers]
    if field.depth is None:
        graph_ptr = offsets(field.sizes("nodes"))
        cost = cost + graph_ptr.diff()[field.node_owner[receivers]]
    for part in runs(cost, size):
        position, variant = spans(cone_ptr, receivers[part])
        original = torch.cat([rows, cone[position]])
        variant = torch.cat([torch.full_like(rows, -1), variant])
        keys = variant * count + original  # ascending

        hops, order = field.hops[original].sort(stable=True)
        place = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)).to(order))

        def find(variant: Tensor, row: Tensor, keys: Tensor = keys) -> Tensor:
            wanted = variant * count + row
            at = torch.searchsorted(keys, wanted).clamp_max(len(keys) - 1)
            return at.where(keys.index_select(0, at) == wanted, row)

        original, variant = original[order], variant[order]
        edge, receiver = spans(into, original)
        source = find(variant.index_select(0, receiver), field.source.index_select(0, edge))
        erased = links[part][variant].where(variant >= 0, -1)
        kept = torch.cat([edge != erased.index_select(0, receiver), original + edges != erased])
        row_ends = torch.bincount(hops, minlength=len(field.row_ends)).cumsum(0)
        edge_ends = torch.searchsorted(receiver, row_ends[: len(field.edge_ends)])
        owner, pooled = field.node_owner[receivers[part]], None
        if field.depth is None:
            member, whose = spans(graph_ptr, owner)
            pooled, read = (find(whose, member), whose), (torch.arange(len(owner)).to(owner), owner)
        else:
            copies = slice(field.rows(0), int(row_ends[0]))
            read = variant[copies], original[copies]
        forked = _Forked(
            field.graph,
            field.targets if pooled is None else field.targets[owner],
            field.depth,
            nodes=field.nodes[original],
            node_owner=variant,
            node_order=order,
            edges=field.edges.index_select(0, edge),
            source=place.index_select(0, source),
            receiver=receiver,
            row_ends=tuple(row_ends.tolist()),
            edge_ends=tuple(edge_ends.tolist()),
            pooled=pooled,
        )
        yield Fork(forked, kept, read[0] + part.start, read[1])
