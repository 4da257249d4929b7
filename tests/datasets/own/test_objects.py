"""PyG objects as datasets: their split, their labels, and training on them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.datasets import KarateClub
from torch_geometric.utils import to_torch_csr_tensor

import gnnxbench
from gnnxbench import InputError, Unsupported
from gnnxbench.datasets.own import as_source, for_training, from_frames
from gnnxbench.models import MODELS
from gnnxbench.models.training import train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def graph(nodes=60, seed=0, **attributes):
    """Two classes, which the first feature shows and the edges keep apart."""
    y = torch.arange(nodes) % 2
    x = torch.randn(nodes, 3, generator=torch.Generator().manual_seed(seed)) / 4
    x[:, 0] += y
    ring = torch.stack([torch.arange(nodes), (torch.arange(nodes) + 2) % nodes])
    return Data(**{"x": x, "edge_index": ring, "y": y} | attributes)


def graphs(label=lambda i: torch.tensor([i % 2]), x=lambda i, x: x + 3 * (i % 2)):
    parts = (graph(4 + i % 3, i) for i in range(40))
    return [Data(x=x(i, g.x), edge_index=g.edge_index, y=label(i)) for i, g in enumerate(parts)]


def trained_on(dataset, cache):
    ready = for_training(dataset)
    model = MODELS.create(f"{ready.model}:epochs=30", ready.model_options[ready.model])
    names = ("train", "val", "test", "classes", "digest", "imbalanced")
    return train(model, ready.data, seed=0, cache=cache, **{n: getattr(ready, n) for n in names})


@pytest.mark.parametrize("seed", range(30))
def test_a_split_keeps_what_was_given_and_never_overlaps(seed):
    rng = np.random.default_rng(seed)
    y = torch.tensor(rng.choice([-1, 0, 1, 2], 80))
    hand = torch.tensor(rng.choice(4, 80, p=[0.4, 0.2, 0.2, 0.2]))
    given = {
        part: hand == i for i, part in enumerate(("train", "val", "test")) if rng.random() < 0.6
    }
    dataset = as_source(graph(80, y=y, **{f"{p}_mask": m for p, m in given.items()})).dataset
    parts = {part: set(getattr(dataset, part).tolist()) for part in ("train", "val", "test")}
    assert all(parts.values())
    assert sum(map(len, parts.values())) == len(set().union(*parts.values()))
    assert (y[list(set().union(*parts.values()))] >= 0).all()
    for part, mask in given.items():
        chosen = set((mask & (y >= 0)).nonzero().flatten().tolist())
        assert parts[part] <= chosen if part == "train" else parts[part] == chosen
    assert torch.equal(dataset.candidates, dataset.test)
    assert (dataset.own, dataset.untrainable) == (True, None)


def test_a_pyg_dataset_of_one_graph_is_a_node_task_that_keeps_its_few_labels():
    source = as_source(KarateClub())
    assert source.name == "KarateClub"
    assert source.dataset.train.tolist() == KarateClub()[0].train_mask.nonzero().flatten().tolist()
    assert (len(source.dataset.val), len(source.dataset.test)) == (6, 24)


def test_overlapping_parts_are_never_trained_on():
    first = torch.arange(60) < 40
    shared = as_source(graph(train_mask=first, val_mask=~first, test_mask=~first)).dataset
    assert shared.test.tolist() == list(range(40, 60))
    assert shared.val.max() < 40
    with pytest.raises(Unsupported, match="10 test items are also training items"):
        for_training(as_source(graph(), train=range(40), test=range(30, 60)).dataset)


def test_lists_batches_and_datasets_of_graphs_agree():
    class Mine(InMemoryDataset):
        def __init__(self):
            super().__init__()
            self.data, self.slices = self.collate(graphs())

        def get_idx_split(self):
            return {"train": torch.arange(30), "valid": [30, 31], "test": np.arange(32, 40)}

    parts = {"train": range(30), "val": [30, 31], "test": torch.arange(40) >= 32}
    sources = [as_source(it, **parts) for it in (graphs(), Batch.from_data_list(graphs()))]
    assert sources[0] == sources[1] == as_source(Mine(), name="data")
    assert sources[0] != as_source(graphs())
    assert pickle.loads(pickle.dumps(sources[0])) == sources[0]


@pytest.mark.parametrize(
    "data",
    [
        graph(x=graph().x.double(), edge_index=graph().edge_index.int(), y=graph().y[:, None]),
        graph(x=graph().x.to_sparse(), y=graph().y.float(), title="mine", extra=object()),
        graph(x=graph().y, edge_index=None, adj_t=to_torch_csr_tensor(graph().edge_index.flip(0))),
        graphs(label=lambda i: i % 2),
        graphs(
            label=lambda i: torch.tensor([[i % 2 * 2.0 - 1]]), x=lambda i, x: x.long() * 0 + i % 2
        ),
    ],
    ids=["float64", "sparse", "adj_t", "int labels", "integer features"],
)
def test_a_built_in_model_learns_and_the_data_is_untouched(data, tmp_path):
    first = data[0] if isinstance(data, list) else data
    before = {key: id(value) for key, value in first}
    dataset = as_source(data).dataset
    assert trained_on(dataset, tmp_path).accuracy == 1
    assert {key: id(value) for key, value in first} == before
    assert (dataset.data[0] if isinstance(data, list) else dataset.data).x is first.x


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (graph(y=torch.linspace(0, 1, 60)), "regression"),
        (graph(y=torch.ones(60, 3)), "3 columns"),
        (graph(y=torch.arange(60) * 10**10), "too many"),
        (graph(y=None), "no labels"),
        (graph(y=torch.zeros(60).long()), "one class"),
        (graph(4), "too few"),
        (graphs(label=lambda i: torch.tensor([[i, 0.5]])), "2 columns"),
    ],
)
def test_labels_that_cannot_be_learnt_load_and_do_not_train(data, cause):
    dataset = as_source(data).dataset
    assert len(dataset.candidates) >= dataset.targets > 0
    with pytest.raises(Unsupported, match=f"{cause}.*your own trained model"):
        for_training(dataset)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (graph(y=torch.tensor([1])), "pass a list"),
        (graph(y=["a"] * 60), "tensor of numbers"),
        ([graph(4), graph(6)], "join the graphs"),
        ([graph(4), graph(4)], "join the graphs"),
        (graph(test_mask=torch.ones(7)), "mask of the 60 items"),
        (graph(x=torch.full((60, 1), torch.nan)), "NaN"),
        (graph(edge_index=torch.tensor([[0], [60]])), "out of range"),
        (HeteroData(), "heterogeneous"),
        ([], "no graphs"),
        ({"x": 1}, "must be a PyG Data"),
    ],
)
def test_bad_data_is_refused(data, cause):
    with pytest.raises((InputError, Unsupported), match=cause):
        as_source(data)


def test_results_come_back_with_the_users_ids(tmp_path):
    data, ids = graph(), np.array([f"n{i}" for i in range(60)])
    edges = pd.DataFrame(ids[data.edge_index.T], columns=["source", "target"])
    dataset = from_frames(
        edges, pd.DataFrame(data.x.numpy(), ids).assign(label=data.y.numpy())
    ).dataset
    model = trained_on(dataset, tmp_path).module
    found = gnnxbench.explain(model, dataset.data, "gradients", targets=[dataset.ids.index("n9")])
    rows = dataset.named(found.to_frame())[["target", "source", "receiver"]]
    assert sorted(rows.to_numpy().tolist()) == [["n9", "n5", "n7"], ["n9", "n7", "n9"]]
    scores = gnnxbench.score(model, dataset.data, found, ["fidelity_plus"])
    assert dataset.named(scores).index.tolist() == ["n9"]
