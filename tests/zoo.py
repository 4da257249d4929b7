"""Graphs and models as a user would write them, for the tests of the engine and the methods."""

import itertools
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import gnnxbench
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.attention import Attending

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]

LAYERS = {
    "gcn": gnn.GCNConv,
    "gcn_improved": lambda a, b: gnn.GCNConv(a, b, improved=True, bias=False),
    "gcn_no_loops": lambda a, b: gnn.GCNConv(a, b, add_self_loops=False),
    "gcn_plain": lambda a, b: gnn.GCNConv(a, b, normalize=False),
    "graph": gnn.GraphConv,
    "graph_mean": lambda a, b: gnn.GraphConv(a, b, aggr="mean"),
    "graph_max": lambda a, b: gnn.GraphConv(a, b, aggr="max"),
    "sg": gnn.SGConv,
    "sg_twice": lambda a, b: gnn.SGConv(a, b, K=2),
    "sage": gnn.SAGEConv,
    "sage_pool": lambda a, b: gnn.SAGEConv(a, b, "max", project=True, root_weight=False),
    "sage_unit": lambda a, b: gnn.SAGEConv(a, b, "sum", normalize=True),
    "gin": lambda a, b: gnn.GINConv(nn.Sequential(nn.Linear(a, 6), nn.ReLU(), nn.Linear(6, b))),
    "gin_eps": lambda a, b: gnn.GINConv(gnn.MLP([a, 2, b]), eps=0.3, train_eps=True),
    "gat": gnn.GATConv,
    "gat_heads": lambda a, b: gnn.GATConv(a, b // 2, heads=2, residual=True, dropout=0.5),
    "gat_mean": lambda a, b: gnn.GATConv((a, a), b, 3, concat=False, add_self_loops=False),
    "gatv2": lambda a, b: gnn.GATv2Conv(a, b // 2, heads=2),
    "gatv2_shared": lambda a, b: gnn.GATv2Conv(a, b, 2, False, share_weights=True),
    "supergat": lambda a, b: gnn.SuperGATConv(a, b // 2, heads=2),
    "super_sd": lambda a, b: gnn.SuperGATConv(a, b, 2, False, attention_type="SD"),
}
FAMILIES = ["gcn", "graph", "sg", "sage", "gin", "gat", "gatv2"]
MAXIMA = ["graph_max", "sage_pool"]
STEPS = {
    "none": lambda width: nn.Identity(),
    "relu": lambda width: nn.ReLU(inplace=True),
    "elu": lambda width: nn.Sequential(nn.ELU(), nn.Dropout(0.5)),
    "prelu": nn.PReLU,
    "batch_norm": lambda width: nn.Sequential(gnn.BatchNorm(width), nn.Tanh()),
    "layer_norm": lambda width: nn.Sequential(gnn.LayerNorm(width, mode="node"), nn.GELU()),
    "linear": lambda width: nn.Sequential(nn.Linear(width, width), nn.LeakyReLU()),
}
POOLS = {
    "sum": lambda width: gnn.global_add_pool,
    "mean": lambda width: gnn.global_mean_pool,
    "max": lambda width: gnn.global_max_pool,
    "mean_module": lambda width: gnn.MeanAggregation(),
    "attention": lambda width: gnn.AttentionalAggregation(gnn.MLP([width, 5, 1], norm=None)),
    "attention_wide": lambda width: gnn.AttentionalAggregation(
        nn.Linear(width, width), nn.Linear(width, width)
    ),
}
ENDINGS = {"raw": lambda x: x, "probs": lambda x: x.softmax(-1), "log": lambda x: x.log_softmax(1)}


class Net(nn.Module):
    def __init__(self, layers, widths, step="relu", join=None, pool=None, ending="raw", out=3):
        super().__init__()
        pairs = itertools.pairwise(widths)
        self.convs = nn.ModuleList(LAYERS[name](*next(pairs)) for name in layers)
        self.steps = nn.ModuleList(STEPS[step](width) for width in widths[1:])
        width = sum(widths) if join == "concat" else widths[-1]
        self.pool = POOLS[pool](width) if pool else None
        self.head = nn.Linear(width, out)
        self.widths, self.join, self.ending = widths, join, ending

    def forward(self, x, edge_index, batch=None, edge_weight=None):
        states = [x]
        for conv, step in zip(self.convs, self.steps, strict=True):
            weighted = isinstance(conv, gnn.GCNConv | gnn.GraphConv | gnn.SGConv)
            h = conv(x, edge_index, edge_weight) if weighted else conv(x, edge_index)
            if self.join == "residual" and h.size(-1) == x.size(-1):
                h += x
            x = F.dropout(step(h), 0.5, self.training)
            states.append(x)
        x = torch.cat(states, dim=-1) if self.join == "concat" else x
        return ENDINGS[self.ending](self.head(self.pool(x, batch) if self.pool else x))


def seeded(make, seed=0):
    """A model in evaluation mode, with no zero bias and no trivial statistics to hide a fault."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = make()
        for name, tensor in model.state_dict().items():
            if name.endswith(("bias", "running_mean")):
                tensor.normal_(0, 0.3)
            elif name.endswith("running_var"):
                tensor.uniform_(0.5, 2)
    return model.eval()


def net(layers=("gcn", "gcn"), widths=(4, 8, 6), seed=0, **options):
    return seeded(lambda: Net(layers, widths, **options), seed)


def gated(model, make=lambda: gnnxbench.KEdge(4)):
    """`model` behind a gate whose values are spread out."""
    gate = seeded(make)
    for parameter in gate.parameters():
        parameter.data *= 1.5
    return gnnxbench.Gated(gate, model).eval()


def with_gates(model):
    """`model` behind both gates, so that every explainer applies to it."""
    return gated(gated(model), lambda: gnnxbench.KNode(4))


def fit_for(spec, model):
    """`model` with what this explainer reads: a gate in front, or attention in each layer."""
    if isinstance(EXPLAINERS.create(spec), Attending):
        for k, pair in enumerate(itertools.pairwise(model.widths)):
            if not hasattr(model.convs[k], "heads"):
                model.convs[k] = seeded(partial(gnn.GATConv, *pair), k)
    layer = {"kedge": gnnxbench.KEdge, "knode": gnnxbench.KNode}.get(spec.partition(":")[0])
    return model if layer is None else gated(model, lambda: layer(4))


def undirected(edges, nodes, width=4, seed=0):
    x = torch.randn(nodes, width, generator=torch.Generator().manual_seed(seed))
    return Data(x=x, edge_index=to_undirected(torch.tensor(edges).T))


def fork():
    return undirected([(0, 1), (1, 2), (2, 3), (3, 4), (2, 5)], 6)


def random_graph(nodes, edges, width=4, seed=0, messy=False):
    """Undirected and simple; or, if `messy`, directed with self-loops and repeated edges."""
    generator = torch.Generator().manual_seed(seed)
    edge_index = torch.randint(nodes, (2, edges), generator=generator)
    if not messy:
        edge_index = to_undirected(edge_index[:, edge_index[0] != edge_index[1]])
    return Data(x=torch.randn(nodes, width, generator=generator), edge_index=edge_index)


def with_truth(data):
    data.edge_mask = data.edge_index.sum(0) % 3 == 1
    return data


def tasks():
    """A node task and a graph task, each with ground truth, by name."""
    graphs = [with_truth(random_graph(n, 2 * n, seed=n)) for n in (2, 7, 30)]
    return {
        "node": (net(), with_truth(fork())),
        "graph": (net(("graph", "gcn"), pool="attention"), graphs),
    }


def explain_or_none(model, data, spec, targets, **options):
    try:
        return gnnxbench.explain(model, data, spec, targets, **options)
    except gnnxbench.Unsupported:
        return None


def assert_same(first, second, tolerance=1e-5):
    """Two sequences of explanations agree to rounding."""
    for a, b in zip(first, second, strict=True):
        assert (a.target, a.predicted) == (b.target, b.predicted)
        assert torch.equal(a.nodes, b.nodes)
        assert torch.equal(a.edges, b.edges)
        torch.testing.assert_close(a.node_scores, b.node_scores, atol=tolerance, rtol=tolerance)
        torch.testing.assert_close(a.edge_scores, b.edge_scores, atol=tolerance, rtol=tolerance)
