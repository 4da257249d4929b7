"""The layers against the thesis's formulas, and in a user's own training loop."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from scipy import integrate, stats
from torch_geometric.nn import GCN
from torch_geometric.utils import erdos_renyi_graph

from gnnx_kernels.hard import LAWS
from gnnxbench import InputError
from gnnxbench.engine.gates import Gated
from gnnxbench.models.gating import Gating
from gnnxbench.models.kedge import KEdge, KNode


@pytest.fixture
def graph():
    torch.manual_seed(0)
    source = torch.randint(12, (40,))
    return 2 * torch.randn(12, 5), torch.stack(
        [source, (source + torch.randint(1, 12, (40,))) % 12]
    )


@torch.no_grad()
def literal_parameters(layer, x, edge_index):
    """Equation (2) and Remark 2.3.1, with a vector for each edge."""
    found = []
    for i in range(2):
        projected = x @ layer.weight[i].T
        ends = [projected[end] for end in edge_index] if layer.over == "edges" else [projected]
        score = torch.cat(ends, dim=1) @ layer.theta[i].T
        if layer.options.form == "network":
            score = (score + layer.bias[i]).relu() @ layer.readout[i]
        score = F.leaky_relu(score.flatten(), 0.2).double()
        if layer.options.form == "softmax":
            same_receiver = edge_index[1][:, None] == edge_index[1]
            found.append(score.exp() / (same_receiver * score.exp()).sum(1))
        else:
            found.append((-score).exp())
    return found


def by_scipy(name, a, b):
    """P(Z = 0), P(Z = 1) and E[Z] of one gate."""
    law = stats.beta(a, b, -0.1, 1.2) if name == "hard_beta" else stats.norm((a + 1e-6).log(), b)
    return law.cdf(0), law.sf(1), integrate.quad(law.sf, 0, 1)[0]


@pytest.mark.parametrize("name", ["hard_beta", "hard_normal"])
@pytest.mark.parametrize(
    ("kind", "form"),
    [(KEdge, "exp"), (KEdge, "softmax"), (KEdge, "network"), (KNode, "exp"), (KNode, "network")],
)
def test_gates_and_penalty_equal_the_formulas(graph, kind, form, name):
    layer = kind(5, name, maskedness=-0.3, form=form, hidden=4)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_(std=0.4)
    pairs = zip(*literal_parameters(layer, *graph), strict=True)
    zero, one, mean = torch.tensor([by_scipy(name, a, b) for a, b in pairs]).float().T
    likeliest = torch.stack([zero, 1 - zero - one, one]).argmax(0)
    expected = torch.where(likeliest == 1, mean, likeliest / 2)

    layer(*graph)
    assert layer.removed == pytest.approx((expected == 0).float().mean())
    torch.testing.assert_close(layer.penalty(), -0.3 * (1 - zero).mean())
    torch.testing.assert_close(layer.eval()(*graph), expected)
    assert layer.removed == pytest.approx((expected == 0).float().mean())

    hard = kind(5, name, hard=True, form=form, hidden=4).eval()
    hard.load_state_dict(layer.state_dict())
    clear = (one - zero).abs() > 1e-6
    assert torch.equal(hard(*graph)[clear], (one > zero).float()[clear])


def test_the_layer_has_the_weights_of_table_3():
    assert sum(p.numel() for p in KEdge(7).parameters()) == 2 * (7 * 32 + 2 * 32)


@pytest.mark.parametrize("name", list(LAWS))
def test_huge_logits_give_gates_in_range_and_finite_gradients(graph, name):
    x, edge_index = graph
    layer = KEdge(5, name, maskedness=1)
    gates = layer(x * torch.logspace(-2, 3, 12)[:, None], edge_index)
    (gates.sum() + layer.penalty()).backward()
    assert ((gates >= 0) & (gates <= 1)).all()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


def test_training_samples_and_evaluation_does_not(graph):
    layer = KEdge(5)
    assert not torch.equal(layer(*graph), layer(*graph))
    assert layer.penalty() == 0
    state = torch.get_rng_state()
    assert torch.equal(layer.eval()(*graph), layer(*graph))
    assert torch.equal(torch.get_rng_state(), state)


def test_self_loops_stay_open_and_are_not_counted(graph):
    x, edge_index = graph
    layer = KEdge(5, "hard_normal").eval()
    gates, removed = layer(x, edge_index), layer.removed
    looped = layer(x, torch.cat([torch.arange(12).expand(2, 12), edge_index], dim=1))
    assert torch.equal(looped, torch.cat([torch.ones(12), gates]))
    assert layer.removed == removed > 0


def test_a_graph_without_edges_leaves_the_controller_alone(graph):
    x, edge_index = graph
    layer = KEdge(5, remove=0.5)
    before = layer.maskedness
    assert layer(x, edge_index[:, :0]).shape == (0,)
    assert (layer.penalty(), layer.removed, layer.maskedness) == (0, 0, before)


def test_copies_carry_on_where_the_layer_was(graph):
    layer = KEdge(5, remove=0.9)
    for _ in range(3):
        layer(*graph)
        layer.penalty()
    layer(*graph)  # leaves an autograd graph behind
    loaded = KEdge(5, remove=0.9)
    loaded.load_state_dict(layer.state_dict())
    penalties = []
    for each in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), loaded, layer):
        each(*graph)
        penalties.append(each.penalty().item())
    assert len(set(penalties)) == 1


def test_a_penalty_needs_a_training_pass_of_its_own(graph):
    layer = KEdge(5)
    layer(*graph)
    layer.penalty()
    with pytest.raises(InputError, match="once after each forward pass"):
        layer.penalty()
    layer.eval()(*graph)
    with pytest.raises(InputError, match="training mode"):
        layer.penalty()


@pytest.mark.parametrize("remove", [0.0, 0.3, 0.8])
@pytest.mark.parametrize("kind", [KEdge, KNode])
def test_a_users_own_loop_reaches_remove(kind, remove):
    torch.manual_seed(0)
    x, edge_index = torch.rand(300, 16), erdos_renyi_graph(300, 0.02)
    y = x[:, :3].argmax(1)
    gate = kind(16, remove=remove)
    model = Gated(gate, GCN(16, 16, 2, 3))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)
    for _ in range(200):
        optimizer.zero_grad()
        (F.cross_entropy(model(x, edge_index), y) + gate.penalty()).backward()
        optimizer.step()
        schedule.step()
    gates = gate.eval()(x, edge_index)
    assert (gates == 0).float().mean().item() == pytest.approx(remove, abs=0.03)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"distribution": "hard_kumar"}, "'hard_kumar'. Did you mean 'hard_kuma'"),
        ({"remove": 1.5}, "remove=1.5"),
        ({"remove": -0.1}, "remove=-0.1"),
        ({"remove": 0.5, "maskedness": 0}, "not both"),
        ({"maskedness": float("nan")}, "maskedness=nan"),
        ({"form": "linear"}, "form='linear'"),
        ({"hidden": 0}, "hidden=0"),
    ],
)
def test_bad_options_are_named(options, cause):
    for make in (lambda: Gating(**options), lambda: KEdge(5, **options)):
        with pytest.raises(InputError, match=cause):
            make()


def test_what_a_layer_cannot_be_is_refused():
    with pytest.raises(InputError, match="form=softmax"):
        KNode(5, form="softmax")
    with pytest.raises(InputError, match="in_channels=-1"):
        KEdge(-1)
