"""PGExplainer in its authors' form, against that form written out on a dense adjacency."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph, to_dense_adj, to_undirected

import gnnxbench
from gnnxbench.models import MODELS
from tests import zoo
from tests.models.graphs import build

SPEC = "pgexplainer:form=authors,rim=true,symmetric=true,edge_size=0.5,lr=0.01"


def forward(network, x, adjacency):
    """The logits, and the states that the head reads."""
    states = [x]
    for conv in network.convs:
        states.append(F.normalize(conv.lin(adjacency @ states[-1]) + conv.bias).relu())
    z = torch.cat(states[1:], 1)
    return network.head(z), z


def recipe(seed):
    torch.manual_seed(seed)
    edges = to_undirected(torch.combinations(torch.arange(14))[torch.randperm(91)[:20]].T)
    architecture = MODELS.create("gcn:widths=6-5,adjacency=raw,normalize=true,concat=true")
    return build(architecture, 4, graphs=False), Data(x=torch.randn(14, 4), edge_index=edges)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fuse", [True, False], ids=["fused", "module"])
def test_it_takes_the_authors_steps(fuse, seed):
    network, data = recipe(seed)
    targets, bound = (
        data.edge_index[0].unique()[:8].tolist(),
        gnnxbench.bind(network, data, fuse=fuse),
    )
    start = bound.fit(f"{SPEC},epochs=0", targets).weights
    weights = {name: each.clone().requires_grad_() for name, each in start.items()}
    adjacency = to_dense_adj(data.edge_index, max_num_nodes=14)[0]
    logits, z = (each.detach() for each in forward(network, data.x, adjacency))

    def loss(target, temperature):
        nodes, edges, row, _ = k_hop_subgraph(target, 2, data.edge_index, True, 14)
        parts = [*z[nodes][edges], z[target].expand(edges.size(1), -1)]
        hidden = torch.cat(parts, 1) @ torch.cat([*weights["first"]], 1).T + weights["bias"]
        omega = hidden.relu() @ weights["last"] + weights["offset"]
        mask = to_dense_adj(edges, edge_attr=(omega / temperature).sigmoid())[0]
        inner = 0.99 * mask + 0.005
        entropy = -(inner * inner.log() + (1 - inner) * (1 - inner).log()).mean()
        masked, _ = forward(network, data.x[nodes], (mask + mask.T) / 2)
        return F.cross_entropy(masked[row[0]], logits[target].argmax()) + 0.5 * mask.sum() + entropy

    adam = torch.optim.Adam(weights.values(), 0.01)
    for epoch in range(4):
        adam.zero_grad()
        sum(loss(target, 5 * 0.4 ** (epoch / 4)) for target in targets).backward()
        for each in weights.values():
            each.grad.clamp_(-2, 2)
        adam.step()
    fitted = bound.fit(f"{SPEC},epochs=4,noise=false", targets)
    torch.testing.assert_close(fitted.weights, weights, atol=1e-4, rtol=0)


def test_everywhere_ignores_the_targets_that_are_offered():
    bound = gnnxbench.bind(*recipe(0))
    offered, every = bound.fit(f"{SPEC},everywhere=true", [0]), bound.fit(SPEC)
    zoo.assert_same(bound.explain(offered), bound.explain(every), 0)
