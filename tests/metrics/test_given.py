"""A plain function as a metric."""

from functools import partial

import pytest
import torch
from sklearn.metrics import roc_auc_score

import gnnxbench
from gnnxbench.metrics.given import Function
from tests import zoo


def area(model, data, explanation):
    graph = data[explanation.target] if isinstance(data, list) else data
    model.head.weight.data.zero_()
    graph.x.zero_()
    truth = graph.edge_mask[explanation.edges]
    return roc_auc_score(truth, explanation.edge_scores) if len(truth.unique()) == 2 else None


@pytest.mark.parametrize("memory", ["1GiB", 1])
@pytest.mark.parametrize("task", ["node", "graph"])
def test_a_function_scores_each_target_on_copies(task, memory):
    bound = gnnxbench.bind(*zoo.tasks()[task], memory=memory)
    found = bound.explain("random", [2, 0, 1])
    before = bound.score(found, ["auroc:own=false", "fidelity_plus"]).to_numpy()
    table = bound.score(found, {"mine": area, "after": "fidelity_plus"})
    assert table.to_numpy() == pytest.approx(before, nan_ok=True)
    assert table["mine"].count() >= 2


def test_a_function_is_named_and_seeded():
    def luck(model, data, explanation):
        return torch.rand(1)

    bound = gnnxbench.bind(*zoo.tasks()["node"])
    found = bound.explain("random", [2, 0])
    assert (
        bound.score(found, luck)["luck"].tolist()[1:]
        == bound.score(found[1:], luck)["luck"].tolist()
    )


def test_the_direction_is_an_attribute_of_the_function():
    def cost(model, data, explanation, power=1):
        return len(explanation.edges) ** power

    assert Function(function=cost).higher_is_better
    cost.higher_is_better = False
    assert not Function(function=cost).higher_is_better
    assert not Function(function=partial(cost, power=2)).higher_is_better


def test_a_result_that_is_no_number_is_refused():
    bound = gnnxbench.bind(*zoo.tasks()["node"])
    with pytest.raises(gnnxbench.InputError, match="one number"):
        bound.score(bound.explain("random"), lambda model, data, item: item.edge_scores)
