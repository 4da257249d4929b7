"""Twins: training computes what `Gated` computes, and reaches `remove`."""

import os
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Batch
from torch_geometric.nn import ResGatedGraphConv

from bench import kedge as contest
from bench.contests import Disagreement
from gnnxbench.datasets.files import Files
from gnnxbench.engine.gates import Gated
from gnnxbench.models import MODELS, fitting, kedge
from gnnxbench.models.base import Architecture
from gnnxbench.models.batches import Collator
from gnnxbench.models.gating import Gating, NodeGating
from gnnxbench.models.kedge import KEdge, KNode
from gnnxbench.models.network import Encoded, Encoder
from gnnxbench.models.sparse import Sparse
from tests.models.graphs import CPU, SPECS, assert_same_outputs_and_gradients, build, random_graph

GATES = {
    "kedge": lambda width: KEdge(width, maskedness=0.3, hidden=4),
    "softmax": lambda width: KEdge(width, "hard_normal", maskedness=0.3, form="softmax"),
    "knode": lambda width: KNode(width, maskedness=0.3, form="network", hidden=4),
}


def assert_same_on_the_same_draws(model, gate, batch, forward):
    found = []
    for compute in (lambda: batch.logits(model), forward):
        torch.manual_seed(1)
        gate.train()
        logits = compute()
        loss = F.cross_entropy(logits, batch.y) + gate.penalty()
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        gate.eval()
        found.append((logits, gradients, compute()))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("density", [1.0, 0.05], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("spec", SPECS)
def test_training_on_the_field_equals_the_gated_module(spec, kind, density):
    torch.manual_seed(0)
    data, nodes = random_graph(200, 60, density), torch.tensor([199, 17, 3, 120])
    architecture, gate = MODELS.create(spec), GATES[kind](60)
    model = Gated(gate, build(architecture, 60, graphs=False))
    batch = Collator(architecture, data, CPU, gated=True).batch(nodes)
    assert len(batch.x) < 100
    assert isinstance(batch.whole.x, Sparse) == (density < 1)
    assert_same_on_the_same_draws(model, gate, batch, lambda: model(data.x, data.edge_index)[nodes])


@pytest.mark.parametrize("encoded", [False, True], ids=["floats", "integers"])
@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("name", list(MODELS))
def test_collated_graphs_equal_the_gated_module(name, kind, encoded):
    torch.manual_seed(0)
    graphs = [random_graph(nodes, 4) for nodes in (2, 7, 30)]
    for graph in graphs:
        graph.y = graph.y[:1]
        graph.x = torch.randint(3, (len(graph.x), 2)) if encoded else graph.x
    architecture, gate = MODELS.create(f"{name}:widths=4-6,pool=attention"), GATES[kind](4)
    model = Gated(gate, build(architecture, 4, graphs=True))
    model = Encoded(Encoder([3, 3], 4), model) if encoded else model
    batch = Collator(architecture, graphs, CPU, gated=True).batch(torch.arange(3))
    whole = Batch.from_data_list(graphs)
    assert_same_on_the_same_draws(
        model, gate, batch, lambda: model(whole.x, whole.edge_index, whole.batch)
    )


def test_an_architecture_that_only_names_its_layer_has_a_twin():
    class ResGated(Architecture):
        def conv(self, inputs, outputs):
            return ResGatedGraphConv(inputs, outputs)

    torch.manual_seed(0)
    data, nodes, architecture = random_graph(200, 4), torch.tensor([17, 3]), ResGated(widths=[5, 6])
    gate, network = GATES["kedge"](4), build(architecture, 4, graphs=False)
    model, batch = Gated(gate, network), Collator(architecture, data, CPU).batch(nodes)
    assert_same_outputs_and_gradients(network, batch, network(data.x, data.edge_index)[nodes])
    assert_same_on_the_same_draws(model, gate, batch, lambda: model(data.x, data.edge_index)[nodes])


def test_the_encoder_sums_an_embedding_for_each_column():
    encoder = Encoder([2, 3], 4)
    first, second = encoder.weight.split([2, 3])
    x = torch.tensor([[1, 0], [0, 2]])
    torch.testing.assert_close(encoder(x), first[x[:, 0]] + second[x[:, 1]])


@pytest.mark.parametrize("gating", [Gating(remove=0.5), NodeGating(remove=0.5), Gating()])
@pytest.mark.parametrize("name", ["karate", "ba_2motifs:graphs=20"])
def test_a_twin_reports_its_own_gates_when_trained_and_when_stored(load, train_on, name, gating):
    dataset, state = load(name), torch.get_rng_state()
    made, stored = (train_on(dataset, "gcn:epochs=30", gating=gating) for _ in range(2))
    assert torch.equal(torch.get_rng_state(), state)
    data = Batch.from_data_list(dataset.data) if isinstance(dataset.data, list) else dataset.data
    for twin in (made, stored):
        assert twin.module.gate.over == gating.over
        gates = twin.module.gate(data.x, data.edge_index)
        assert twin.removed == pytest.approx((gates == 0).float().mean())
        assert twin.seconds == made.seconds
    # All of BA-2Motifs's feature rows are equal, so a gate cannot tell its edges apart.
    assert made.collapsed == (gates.std() < 1e-6) == (name != "karate")


def test_only_the_gates_own_options_make_another_twin(load, train_on, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Reader(Gating):
        reduce: str = "max"

    distinct = [None, Gating(), NodeGating(), Gating(remove=0), Gating(hard=True)]
    for gating in (*distinct, Reader()):
        trained = train_on(load("karate"), "gcn:epochs=1", gating=gating)
        assert (trained.removed is None) == (gating is None)
    assert len(list(tmp_path.rglob("*.safetensors"))) == len(distinct)


@pytest.mark.parametrize(
    ("misses", "kept"),
    [
        ([0.2, 0, 0.1, 0, 0], 3),
        ([0.3, 0.2, 0.4, 0.01, 0.01], 3),
        ([0.01, 0.3, 0.3, 0.3, 0.3], 0),
        ([0.3] * 5 + [0.2, 0.1, 0, 0, 0.1], 7),
    ],
)
def test_the_best_of_the_checkpoints_closest_to_remove_is_kept(misses, kept):
    data, architecture = random_graph(10, 4), MODELS.create("gcn:epochs=5")
    batches, seen = Collator(architecture, data, CPU).batches(torch.arange(10)), []

    def miss(model):
        seen.append(model.gate.theta.detach().clone())
        return misses[len(seen) - 1]

    class Scripted(fitting.Objective):
        def evaluate(self, model, batches):
            return fitting.Outcome([0.9, 0.5, 0.8, 0.7, 0.6][(len(seen) - 1) % 5], 1.0, None)

    def twin():
        return Gated(KEdge(4), architecture.build(4, 3, graphs=False))

    best = fitting.fit(architecture, twin, Scripted(), batches, batches, miss, quick=False)
    assert len(seen) == len(misses)
    assert [i for i, each in enumerate(seen) if torch.equal(best.gate.theta, each)] == [kept]


@pytest.mark.parametrize(
    ("name", "distribution", "remove"),
    [
        *(("cora", law, r) for law in ("kuma", "beta", "normal") for r in (0.2, 0.5, 0.8)),
        *(("citeseer", *pair) for pair in [("kuma", 0.8), ("beta", 0.2), ("normal", 0.5)]),
        *(("pubmed", *pair) for pair in [("kuma", 0.5), ("normal", 0.2), ("normal", 0.8)]),
    ],
)
def test_remove_is_reached_on_the_citation_graphs(load, train_on, name, distribution, remove):
    gating = Gating(distribution=f"hard_{distribution}", remove=remove)
    twin = train_on(load(name), "gcn", gating=gating)
    gates = twin.module.gate(twin.data.x, twin.data.edge_index)
    assert (gates == 0).float().mean().item() == pytest.approx(remove, abs=0.03)


@pytest.mark.skipif(not os.environ.get("GNNXBENCH_DATA"), reason="GNNXBENCH_DATA is not set")
def test_the_speed_contest_holds_our_gradients_to_the_literal_equations(monkeypatch):
    files = Files.from_environment(offline=True)
    for epoch in contest.contest("cora", files):
        epoch()
    monkeypatch.setattr(kedge, "SLOPE", 0.21)
    with pytest.raises(Disagreement):
        contest.contest("cora", files)


def test_removing_nothing_keeps_the_accuracy_on_cora(load, train_on):
    ungated = train_on(load("cora"), "gcn")
    for law in ("hard_kuma", "hard_beta", "hard_normal"):
        twin = train_on(load("cora"), "gcn", gating=Gating(distribution=law, remove=0))
        assert twin.removed <= 0.03
        assert twin.accuracy == pytest.approx(ungated.accuracy, abs=0.03)
