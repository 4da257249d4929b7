from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from gnnxbench import InputError, as_source
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.harness.plan import Plan
from gnnxbench.metrics import METRICS
from gnnxbench.models import MODELS


@pytest.fixture(scope="module")
def dataset():
    karate = DATASETS.create("karate").load(Files.from_environment())
    return replace(
        karate,
        candidates=karate.candidates[4:],
        targets=25,
        model="sage",
        model_options={"sage": {"widths": "7-7", "epochs": 9}},
        metric_options={"integrated_fidelity": {"samples": 40, "steps": 3}},
    )


def specs(named):
    return [one.spec for one in named]


def defaults(registry):
    return [name for name in registry if getattr(registry.load(name), "by_default", True)]


def test_an_axis_left_out_is_all_of_it(dataset):
    plan = Plan.make()
    assert specs(plan.datasets) == defaults(DATASETS)
    assert specs(plan.explainers) == defaults(EXPLAINERS)
    assert specs(plan.metrics(dataset)) == defaults(METRICS)
    assert "csv" not in specs(plan.datasets)
    assert "sanity" not in specs(plan.metrics(dataset))
    assert specs(plan.models(dataset)) == ["sage", "gat"]
    assert not plan.required


def test_all_combines_with_other_specs_and_nothing_runs_twice(dataset):
    typed = "integrated_gradients: steps=3"
    plan = Plan.make(["cora", "all"], ["all", "gin", "gat"], ["all", typed, "cam", typed])
    assert specs(plan.explainers) == [*defaults(EXPLAINERS), typed]
    assert specs(plan.models(dataset)) == ["sage", "gat", "gin"]
    assert sorted(specs(plan.datasets)) == sorted(defaults(DATASETS))
    assert plan.required == {"cora"}


@pytest.mark.parametrize("asked", ["cam", ["cam", "random"], ["cam", EXPLAINERS.create("random")]])
def test_random_always_runs_once_and_first(asked):
    assert specs(Plan.make(explainers=asked).explainers) == ["random", "cam"]


def test_specs_start_from_the_published_settings_and_objects_do_not(dataset):
    plan = Plan.make(models=["sage", "sage:epochs=2", MODELS.create("sage:epochs=3")])
    found = [(one.spec, one.value.widths, one.value.epochs) for one in plan.models(dataset)]
    assert found == [
        ("sage", "7-7", 9),
        ("sage:epochs=2", "7-7", 2),
        ("sage:epochs=3", MODELS.create("sage").widths, 3),
    ]


@pytest.mark.parametrize(
    ("spec", "quick", "expected"),
    [
        ("integrated_fidelity", False, (40, 3)),
        ("integrated_fidelity", True, (5, 3)),
        ("integrated_fidelity:samples=60", True, (60, 3)),
    ],
)
def test_quick_only_shrinks_and_yields_to_the_spec(dataset, spec, quick, expected):
    (metric,) = Plan.make(metrics=spec, quick=quick).metrics(dataset)
    assert (metric.choice.options["samples"], metric.choice.options["steps"]) == expected


def test_targets_are_nested_draws_from_the_candidates(dataset):
    options = [{"targets": 5}, {"quick": True}, {}, {"targets": 1000, "quick": True}]
    few, quick, default, every = (Plan.make(**one).targets(dataset) for one in options)
    assert list(map(len, (few, quick, default))) == [5, 20, 25]
    assert set(few) < set(quick) < set(default) < set(every)
    assert every == dataset.candidates.tolist()
    assert default != every[:25]


@pytest.mark.parametrize("seed", range(10))
def test_predicted_classes_take_turns_until_one_runs_out(dataset, seed):
    predicted = np.random.default_rng(seed).choice(4, 30, p=[0.6, 0.25, 0.1, 0.05])
    of = dict(zip(dataset.candidates.tolist(), predicted, strict=True))
    plan, fewer = Plan.make("karate", "gcn", "random", "sparsity"), set()
    for count in range(1, 31):
        drawn = replace(plan, target_count=count).targets(dataset, predicted=predicted)
        taken = np.bincount([of[target] for target in drawn], minlength=4)
        spent = taken == np.bincount(predicted, minlength=4)
        assert (spent | (taken >= taken.max() - 1)).all()
        assert len(drawn) == count
        assert fewer < set(drawn)
        fewer = set(drawn)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"datasets": ["karate", "coraa"]}, "Did you mean 'cora'"),
        ({"models": "gcn:width=3"}, "Did you mean 'widths'"),
        ({"explainers": "gnnexplainer:epochs=many"}, "epochs='many'"),
        ({"metrics": ["all", "auroc:over"]}, "key=value"),
        ({"explainers": METRICS.create("auroc")}, "is no explainer"),
        ({"datasets": 3}, "by a spec or a configured object"),
        ({"metrics": []}, "list of metrics is empty"),
        ({"devices": "gpu"}, "unknown device 'gpu'"),
        ({"targets": 0}, "targets is how many"),
        ({"targets": [1, 2]}, "targets is how many"),
        ({"memory": "much"}, "memory='much'"),
        ({"seeds": 1.5}, "seeds is how many"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        Plan.make(**arguments)


@pytest.mark.parametrize(("nodes", "count"), [(10, 20), (300, 5), (4000, 2)])
def test_a_quick_run_explains_fewer_of_larger_graphs(nodes, count):
    graph = Data(x=torch.ones(nodes, 1), edge_index=torch.tensor([[0], [1]]))
    dataset = as_source([graph] * 30).dataset
    few, asked = (Plan.make("karate", quick=True, targets=n).targets(dataset) for n in (None, 25))
    assert (len(few), len(asked)) == (count, 25)
    assert set(few) < set(asked)
