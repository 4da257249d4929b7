"""The kinds of model that users bring, each against its own gradients and deletions."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import InMemoryDataset

import gnnxbench
from gnnxbench.engine import Edit, Shifted, Swapped
from tests import zoo


class Encoder(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(5, 8) for _ in range(columns))

    def forward(self, x):
        total = 0
        for column in range(x.shape[1]):
            total += self.tables[column](x[:, column])
        return total


class Molecules(nn.Module):
    """As in OGB's examples."""

    def __init__(self, bonds):
        super().__init__()
        self.atoms = Encoder(3)
        self.bonds = nn.ModuleList(Encoder(2) if bonds else nn.Identity() for _ in range(3))
        self.convs = nn.ModuleList(
            gnn.GINEConv(
                nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 8)),
                0.2,
                edge_dim=None if bonds else 2,
            )
            for _ in range(3)
        )
        self.norms, self.head = nn.ModuleList(nn.BatchNorm1d(8) for _ in range(3)), nn.Linear(8, 4)

    def forward(self, data):
        h = self.atoms(data.x)
        for bonds, conv, norm in zip(self.bonds, self.convs, self.norms, strict=True):
            h = h + F.relu(norm(conv(h, data.edge_index, bonds(data.edge_attr))))
        return self.head(gnn.global_mean_pool(h, data.batch))


def molecule(seed, bonds):
    data, generator = zoo.random_graph(9, 12, seed=seed), torch.Generator().manual_seed(seed)
    data.x = torch.randint(5, (9, 3), generator=generator)
    data.edge_attr = torch.randint(5, (data.num_edges, 2), generator=generator)
    data.edge_attr = data.edge_attr if bonds else data.edge_attr.float()
    return data


@pytest.mark.parametrize("bonds", [True, False], ids=["embedded", "floats"])
def test_an_ogb_style_model_is_fused(bonds):
    model, graphs = zoo.seeded(lambda: Molecules(bonds)), [molecule(k, bonds) for k in range(3)]
    options = {"mode": "binary_classification", "return_type": "raw", "column": 2}
    fused, module = (gnnxbench.bind(model, graphs, fuse=f, **options) for f in (True, False))
    assert fused.engine == "fused", fused.engine_reason
    for spec in ("integrated_gradients:steps=4", "gradients:over=edges", "guided_backprop", "lrp"):
        zoo.assert_same(fused.explain(spec), module.explain(spec), 1e-4)
    probe = next(fused.binding.probes(torch.arange(3), 0))
    after = probe.effects("delete").after.outputs[0]
    for place in (0, 7, len(after) - 1):
        graph = graphs[probe.field.edge_owner[place]]
        kept = torch.arange(graph.num_edges) != probe.field.ids("edges")[place]
        torch.testing.assert_close(after[place], model(graph.edge_subgraph(kept))[0])


class OfEdges(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.conv, self.change = gnn.GINEConv(nn.Linear(4, 3), edge_dim=2), change

    def forward(self, x, edge_index, edge_attr):
        return self.conv(self.conv.nn.weight.new_ones(1) * x, edge_index, self.change(edge_attr))


@pytest.mark.parametrize(
    ("change", "engine"),
    [
        (torch.tanh, "fused"),
        (lambda a: a[:, [1, 0]] * 2, "fused"),
        (lambda a: a - a.mean(0), "module"),
    ],
)
def test_edge_attributes_are_fused_only_where_each_edge_stands_alone(change, engine):
    model, data = zoo.seeded(lambda: OfEdges(change)), molecule(0, bonds=False)
    data.x = zoo.random_graph(9, 12).x
    bound = gnnxbench.bind(model, data)
    assert bound.engine == engine, bound.engine_reason
    outputs = torch.cat([p.clean.outputs[0] for p in bound.binding.probes(torch.arange(9), 0)])
    torch.testing.assert_close(outputs, model(data.x, data.edge_index, data.edge_attr))


@pytest.mark.parametrize(
    ("make", "engine"),
    [
        *(
            (lambda kind=kind, jk=jk: kind(4, 8, 3, 3, norm="batch_norm", jk=jk), "fused")
            for kind in (gnn.GCN, gnn.GAT, gnn.GIN, gnn.GraphSAGE)
            for jk in ("cat", "max")
        ),
        (lambda: gnn.GCN(4, 8, 2, 3, cached=True), "fused"),
        (lambda: gnn.GAT(4, 8, 2, 3, v2=True, heads=2), "fused"),
        (lambda: gnn.GCN(4, 8, 2, 3, jk="lstm"), "module"),
        (lambda: gnn.EdgeCNN(4, 8, 2, 3), "module"),
    ],
)
def test_pygs_own_models(make, engine):
    model, data = zoo.seeded(make), zoo.random_graph(20, 35)
    bound = gnnxbench.bind(model, data)
    assert bound.engine == engine, bound.engine_reason
    x = data.x.clone().requires_grad_()
    (grad,) = torch.autograd.grad(model(x, data.edge_index)[3].max(), x)
    item = bound.explain("gradients", [3])[0]
    torch.testing.assert_close(item.node_scores, grad.norm(dim=1)[item.nodes])
    rules = [] if model.jk_mode == "lstm" else ["lrp", "deep_taylor"]
    for spec in (*rules, "pgexplainer:epochs=1", "graphmask:epochs=1"):
        assert bound.explain(spec, [3]).finite.all()


class Mean(gnn.MessagePassing):
    def __init__(self, inputs, outputs):
        super().__init__("mean")
        self.sent, self.own = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=self.sent(x)) + self.own(x).mul_(0.5)


class Normalised(gnn.GCNConv):
    pass


class Custom(nn.Module):
    def __init__(self, layer, first):
        super().__init__()
        self.a, self.b, self.first = layer(40, 8), layer(8, 3), first

    def forward(self, x, edge_index):
        return self.b(self.a(self.first(x), edge_index).tanh(), edge_index)


def sometimes(x):
    """It looks untouched on the small graphs that a binding tries."""
    return x.mul_(1).tanh().atanh() if len(x) > 26 else x


@pytest.mark.parametrize(
    ("first", "projects"),
    [(nn.Dropout(), True), (sometimes, True), (lambda x: x * 2, False)],
    ids=["dropout", "sometimes", "doubled"],
)
@pytest.mark.parametrize(("layer", "margin"), [(Mean, 0), (Normalised, 1)])
def test_the_module_probes_short_cuts_change_nothing(layer, margin, first, projects):
    model, data = zoo.seeded(lambda: Custom(layer, first)), zoo.random_graph(60, 90, width=40)
    data.x /= 4
    bound = gnnxbench.bind(model, data)
    probe = next(bound.binding.probes(torch.tensor([3, 8]), 0))
    assert (bound.engine, probe.margin, probe.projects) == ("module", margin, projects)
    x = data.x.clone().requires_grad_()
    (grad,) = torch.autograd.grad(model(x.clone(), data.edge_index)[3].max(), x)
    item = bound.explain("grad_input", [3, 8, 9])[0]
    torch.testing.assert_close(item.node_scores, (grad * x).norm(dim=1)[item.nodes])

    plain = replace(probe, margin=None, projects=False)
    pool, rows = probe.features.pool(0), probe.draws("test", "nodes").integers(slice(0, 3), 11)
    keep = torch.arange(len(probe.field.edges) + len(probe.field.rim.edges))[None] % 3 > 0
    for features in (None, Shifted(pool, rows), Swapped(pool, rows, rows % 2 > 0), pool.rows[rows]):
        edit = Edit(features, keep=keep)
        torch.testing.assert_close(probe(edit).outputs, plain(edit).outputs)


class Stored(InMemoryDataset):
    def __init__(self, graphs, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


def doubled(data):
    data.edge_attr = 2 * data.edge_attr
    return data


@pytest.mark.parametrize("transform", [None, doubled])
@pytest.mark.parametrize("picks", [slice(None), [3, 0, 3, -1]], ids=["whole", "subset"])
def test_a_collated_dataset_reads_as_the_list_of_its_graphs(picks, transform):
    graphs = [
        zoo.with_truth(molecule(k, bonds=False)).subgraph(torch.arange(5 + k)) for k in range(5)
    ]
    model, dataset = zoo.seeded(lambda: Molecules(bonds=False)), Stored(graphs, transform)[picks]
    direct, listed = (gnnxbench.bind(model, each) for each in (dataset, list(dataset)))
    found = direct.explain("gradients")
    zoo.assert_same(found, listed.explain("gradients"), 0)
    assert direct.score(found, "auroc").equals(listed.score(found, "auroc"))
    assert torch.equal(found[1].to_pyg().edge_index, dataset[1].edge_index)


def test_a_model_that_fails_on_its_one_target_is_bad_input():
    class NeedsEdges(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = gnn.TransformerConv(4, 3)

        def forward(self, x, edge_index, batch):
            edge_index.max()
            return gnn.global_add_pool(self.conv(x, edge_index), batch)

    graphs = [zoo.random_graph(9, 20), zoo.random_graph(9, 0)]
    with pytest.raises(gnnxbench.InputError, match="the model fails on this data"):
        gnnxbench.explain(NeedsEdges(), graphs, "gradients", [1])
