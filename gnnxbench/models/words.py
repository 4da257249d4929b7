"""Frozen word vectors, for graphs whose features are word ids."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data


class WordVectors(nn.Module):
    """Looks up `vectors` [words, width], with each column standardised over the nodes of `graphs`.

    The table belongs to the dataset, so it is no part of the `state_dict`.
    """

    table: Tensor

    def __init__(self, vectors: Tensor, graphs: Iterable[Data]) -> None:
        super().__init__()
        counts = torch.cat([graph.x for graph in graphs]).bincount(minlength=len(vectors))
        shares, exact = counts.double() / counts.sum(), vectors.double()
        centred = exact - shares @ exact
        deviation = (shares @ centred.square()).sqrt()
        # A column that only rounding moves would otherwise be blown up for unseen words.
        varies = deviation > 1e-9 * exact.abs().amax(0)
        self.register_buffer("table", (centred / deviation.where(varies, 1)).float(), False)

    def forward(self, x: Tensor) -> Tensor:
        """[nodes] ids to [nodes, width]."""
        return F.embedding(x, self.table)
