"""Many graphs as files hold them: one after the other, in a few long tensors."""

from collections.abc import Sequence

from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import cumsum


def apart(
    sizes: Tensor,
    edge_index: Tensor,
    edge_counts: Tensor,
    *,
    nodes: dict[str, Tensor],
    edges: dict[str, Tensor] | None = None,
    graphs: dict[str, Tensor] | None = None,
) -> list[Data]:
    """The graphs, from attributes with a row for each of their `nodes`, `edges` or `graphs`.

    `edge_index` counts the nodes of each graph from 0.
    """
    node_rows, edge_rows = sizes.tolist(), edge_counts.tolist()
    columns: dict[str, Sequence[Tensor]] = {
        "edge_index": [part.contiguous() for part in edge_index.split(edge_rows, dim=1)]
    }
    for attributes, rows in ((nodes, node_rows), (edges, edge_rows), (graphs, 1)):
        columns |= {key: value.split(rows) for key, value in (attributes or {}).items()}
    return [
        Data(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    ]


def by_graph(
    owner: Tensor,
    edge_index: Tensor,
    *,
    nodes: dict[str, Tensor],
    edges: dict[str, Tensor],
    graphs: dict[str, Tensor],
) -> list[Data]:
    """The parts of one graph, where `owner` [nodes] is each node's. Rows keep their order."""
    node_order = owner.argsort(stable=True)
    sizes, edge_owner = owner.bincount(), owner[edge_index[0]]
    local = node_order.argsort() - cumsum(sizes)[owner]
    edge_order = edge_owner.argsort(stable=True)
    return apart(
        sizes,
        local[edge_index[:, edge_order]],
        edge_owner.bincount(minlength=len(sizes)),
        nodes={key: value[node_order] for key, value in nodes.items()},
        edges={key: value[edge_order] for key, value in edges.items()},
        graphs=graphs,
    )
