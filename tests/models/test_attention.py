"""The attention networks of Shin et al. (2025), and SuperGAT's own loss."""

import random
from dataclasses import asdict

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg

from gnnxbench.models import MODELS, fitting
from gnnxbench.models.batches import Collator
from tests.models.graphs import CPU, build, random_graph

LAYERS = {"gat": pyg.GATConv, "gatv2": pyg.GATv2Conv, "supergat": pyg.SuperGATConv}


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("name", LAYERS)
def test_without_a_head_the_last_layer_gives_the_logits(name, bias):
    torch.manual_seed(0)
    data, layer = random_graph(12, 4), LAYERS[name]
    spec = f"{name}:widths=6-8-1,heads=2,head=none,bias={bias},concat=true"
    network = build(MODELS.create(spec), 4, graphs=False)
    sizes = (4, 3, 2), (6, 4, 2), (8, 3, 1)
    convs = torch.nn.ModuleList(layer(*size, bias=bias) for size in sizes).eval()
    convs.load_state_dict({key[len("convs.") :]: t for key, t in network.state_dict().items()})
    x = data.x
    for conv in convs[:-1]:
        x = F.elu(conv(x, data.edge_index))
    torch.testing.assert_close(network(data.x, data.edge_index), convs[-1](x, data.edge_index))


def test_keep_last_equals_a_plain_loop_of_that_many_epochs():
    torch.manual_seed(0)
    data = random_graph(30, 4)
    architecture = MODELS.create("gat:widths=8-8,head=none,keep=last,epochs=40")
    train, val = (Collator(architecture, data, CPU).batches(n) for n in torch.arange(30).chunk(2))

    def fresh():
        torch.manual_seed(1)
        return architecture.build(4, 3, graphs=False)

    ours = fitting.fit(architecture, fresh, fitting.Objective(), train, val, None, quick=False)
    plain = fresh()
    adam = torch.optim.Adam(plain.parameters(), lr=0.01)
    for _ in range(40):
        adam.zero_grad()
        F.cross_entropy(plain(data.x, data.edge_index)[:15], data.y[:15]).backward()
        adam.step()
    outputs = (model(data.x, data.edge_index) for model in (ours, plain))
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("form", ["mx", "sd"])
def test_supergat_learns_to_predict_edges(load, train_on, form):
    def edge_loss(weight):
        trained = train_on(load("karate"), f"supergat:form={form},edge_loss={weight},keep=last")
        trained.module.train().dropout = 0
        trained.module(trained.data.x, trained.data.edge_index)
        return sum(conv.get_attention_loss() for conv in trained.module.convs)

    assert edge_loss(4) < 0.8 * edge_loss(0)


def test_supergats_negative_edges_follow_the_seed_alone(load, train_on, tmp_path):
    digests = set()
    for other in range(2):
        random.random()
        before = random.getstate()
        digests.add(
            train_on(load("karate"), "supergat:epochs=3", cache=tmp_path / str(other)).digest
        )
        assert random.getstate() == before
    assert len(digests) == 1


def test_added_options_leave_the_keys_of_stored_weights_alone():
    plain, changed = MODELS.create("gat"), MODELS.create("gat:head=none,bias=false,keep=last")
    assert asdict(plain).keys() - plain.recorded.keys() == {
        "head",
        "bias",
        "keep",
        "mlp",
        "schedule",
    }
    assert changed.recorded == plain.recorded | {"head": "none", "bias": False, "keep": "last"}
