import math

import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch_geometric.explain.metric import characterization_score

import gnnxbench
from gnnxbench import Explanations
from tests import zoo

TARGETS = [0, 3, 7, 12]


def sharp(**options):
    """A model whose classes are balanced and confident, so that edits change them."""
    model, data = zoo.net(**options), zoo.random_graph(60, 100)
    with torch.no_grad():
        model.head.bias -= zoo.net()(data.x, data.edge_index).mean(0)
        for parameter in model.head.parameters():
            parameter *= 8
    return model


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("ending", zoo.ENDINGS)
@pytest.mark.parametrize("size", ["k=3", "fraction=0.5", ""])
def test_deletion_equals_running_the_model_without_the_edges(size, ending, fuse):
    data, logits = zoo.random_graph(20, 35), sharp()
    bound = gnnxbench.bind(sharp(ending=ending), data, fuse=fuse)
    found = bound.explain("random", TARGETS)
    names = [f"{name}:{size}" for name in ("fidelity_plus", "fidelity_minus", "characterization")]
    table = bound.score(found, names)
    for item in found:
        count = {"k=3": 3, "fraction=0.5": math.ceil(len(item.edges) / 2)}.get(
            size, math.ceil(len(item.edges) / 5)
        )
        ranked = item.edges[item.edge_scores.argsort(descending=True)]

        def without(edges, item=item):
            rest = data.edge_index[:, ~torch.isin(torch.arange(data.num_edges), edges)]
            return logits(data.x, rest).softmax(1)[item.target, item.predicted].detach()

        plus, minus = (without(ranked[:0]) - without(e) for e in (ranked[:count], ranked[count:]))
        both = characterization_score(plus.clamp(0, 1), minus.clamp(0, 1))
        assert table.loc[item.target].tolist() == pytest.approx(
            torch.stack([plus, minus, both]), abs=1e-5
        )


def test_regression_and_binary_outputs():
    model, data = zoo.net(out=2), zoo.random_graph(20, 35)
    isolated = model(data.x, data.edge_index[:, :0]).detach()[TARGETS, 1]
    whole = model(data.x, data.edge_index).detach()[TARGETS, 1]
    sign = whole.sign()
    expected = {
        "regression": (whole, (whole - isolated).abs()),
        "binary_classification": (
            whole > 0,
            (sign * whole).sigmoid() - (sign * isolated).sigmoid(),
        ),
    }
    for mode, (predicted, drop) in expected.items():
        bound = gnnxbench.bind(model, data, mode=mode, return_type="raw", column=1)
        found = bound.explain("gradients", TARGETS)
        assert [item.predicted for item in found] == pytest.approx(predicted.float(), abs=1e-6)
        scores = bound.score(found, "fidelity_plus:fraction=1").iloc[:, 0]
        assert scores.tolist() == pytest.approx(drop, abs=1e-6)
        assert bound.applies("integrated_fidelity") == (mode != "regression")


@pytest.mark.parametrize("fuse", [True, False])
def test_noise_fidelity_equals_plain_sampling(fuse):
    model, data, samples = sharp(), zoo.random_graph(60, 100), 3000
    bound = gnnxbench.bind(model, data, fuse=fuse)
    found = bound.explain("grad_input", TARGETS)
    names = [
        f"integrated_fidelity:samples={samples},steps=4",
        f"rdt_fidelity:samples={samples},k=1",
    ]
    table = bound.score(found, names)
    rows = torch.randint(60, (samples * 60, 4), generator=torch.Generator().manual_seed(0))
    noise = data.x.gather(0, rows).view(samples, 60, 4)
    for item in found:
        ranked = item.nodes[item.node_scores.argsort(descending=True)]

        def survival(count, item=item, ranked=ranked):
            x = noise.clone()
            x[:, ranked[:count]] = data.x[ranked[:count]]
            classes = model(x, data.edge_index)[:, item.target].argmax(1)
            return (classes == item.predicted).float().mean().item()

        n, m = len(ranked), min(len(ranked), 4)
        integrated = sum(survival(int(n * (j + 0.5) / m)) for j in range(m)) / m
        # Three standard deviations of a difference of two such means.
        assert table.loc[item.target].tolist() == pytest.approx([integrated, survival(1)], abs=0.04)
    assert table.to_numpy().min() < 0.7


def test_noise_fidelity_is_one_with_all_nodes_kept_and_undefined_on_equal_rows():
    model, data = sharp(), zoo.random_graph(20, 35)
    found = gnnxbench.explain(model, data, "random", TARGETS)
    assert (gnnxbench.score(model, data, found, "rdt_fidelity:fraction=1") == 1).all(axis=None)
    data.x = torch.ones_like(data.x)
    table = gnnxbench.score(model, data, found, ["rdt_fidelity", "integrated_fidelity"])
    assert table.isna().all(axis=None)


@pytest.mark.parametrize("over", ["nodes", "edges"])
def test_accuracy_equals_scikit_learn_with_ties(over):
    generator = torch.Generator().manual_seed(0)
    graphs = [zoo.random_graph(n, 2 * n, seed=n) for n in (9, 20, 31)]
    for data in graphs:
        data.edge_mask = torch.rand(data.num_edges, generator=generator) < 0.3
        data.node_mask = (torch.arange(data.num_nodes) % 3 == 0).float()
    masks = [data[f"{over[:-1]}_mask"] for data in graphs]
    scores = [torch.randint(5, mask.shape, generator=generator) for mask in masks]
    model = zoo.net(pool="sum")
    found = Explanations.from_scores(model, graphs, range(3), **{f"{over[:-1]}_scores": scores})
    table = gnnxbench.score(
        model, graphs, found, [f"auroc:over={over}", f"average_precision:over={over}"]
    )
    for row, mask, score in zip(table.to_numpy(), masks, scores, strict=True):
        assert row == pytest.approx(
            [roc_auc_score(mask, score), average_precision_score(mask, score)]
        )


def test_listed_truth_belongs_to_its_target():
    model, data = zoo.net(), zoo.fork()
    column = {tuple(edge): k for k, edge in enumerate(data.edge_index.T.tolist())}
    data.edge_truth = torch.tensor([[2, 2, 1], [column[0, 1], column[1, 2], column[2, 1]]])
    scores = torch.zeros(10).index_fill(0, data.edge_truth[1, :2], 1)
    found = Explanations.from_scores(model, data, [2, 1, 4], edge_scores=[scores] * 3)
    auroc = gnnxbench.score(model, data, found, "auroc")["auroc"]
    assert auroc[2] == 1
    assert auroc[1] == pytest.approx(0.3)  # it ties with three of five false edges
    assert math.isnan(auroc[4])


def test_truth_is_needed_for_accuracy():
    found = gnnxbench.explain(zoo.net(), zoo.fork(), "random")
    with pytest.raises(gnnxbench.Unsupported, match="edge_mask"):
        gnnxbench.score(zoo.net(), zoo.fork(), found, "auroc")


def test_sparsity_counts_scores_in_the_lower_half_of_their_range():
    model, graphs = zoo.net(pool="sum"), [zoo.fork()] * 3
    scores = [torch.eye(10)[0], torch.arange(10.0) - 20, torch.ones(10)]
    found = Explanations.from_scores(model, graphs, range(3), edge_scores=scores)
    assert gnnxbench.score(model, graphs, found, "sparsity")["sparsity"].tolist() == [0.9, 0.5, 0]


def test_ties_break_by_the_seed_and_never_by_position():
    model, data = sharp(), zoo.random_graph(20, 35)
    flipped = data.clone()
    flipped.edge_index = data.edge_index.flip(1)

    def fidelity(graph, seed):
        scores = torch.ones(4, data.num_edges)
        found = Explanations.from_scores(model, graph, TARGETS, edge_scores=scores)
        assert found.constant.all()
        return gnnxbench.score(model, graph, found, "fidelity_plus", seed=seed).to_numpy()

    assert fidelity(data, 0) == pytest.approx(fidelity(flipped, 0), abs=1e-6)
    assert fidelity(data, 0) != pytest.approx(fidelity(data, 1), abs=1e-3)


def test_scores_that_are_not_finite_are_not_scored():
    model, data = zoo.net(), zoo.fork()
    scores = torch.rand(2, 6, generator=torch.Generator().manual_seed(0))
    scores[1, 2] = torch.nan
    found = Explanations.from_scores(model, data, [0, 2], node_scores=scores)
    table = gnnxbench.score(model, data, found, ["fidelity_plus", "rdt_fidelity", "sparsity"])
    assert table.isna().sum(axis=1).tolist() == [0, 3]
