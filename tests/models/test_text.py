"""Models of text: Table 7 of Nauen (2021), behind frozen word vectors."""

from copy import deepcopy

import pytest
import torch
from safetensors.torch import load_file
from torch_geometric.data import Batch

import gnnxbench
from gnnxbench import InputError
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.movies import MoviesComplex, MoviesLinear
from gnnxbench.models import MODELS, fitting, training
from gnnxbench.models.batches import Collator
from gnnxbench.models.blocks import DocumentBlock
from gnnxbench.models.gating import Gating
from gnnxbench.models.network import Parts
from gnnxbench.models.words import WordVectors
from tests import corpus
from tests.models.graphs import CPU, assert_same_outputs_and_gradients, build, random_graph

SMALL = "widths=12-8,lr=0.03,epochs=15"


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    return corpus.write(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="module")
def texts(options):
    return MoviesLinear(**options).load(Files(None, options["path"], offline=True))


def test_the_published_model_has_the_weights_of_table_7(texts):
    architecture = MODELS.create("graphconv:pool=attention", texts.model_options["graphconv"])
    network = architecture.build(300, 2, graphs=True)
    convs = 2 * 300 * 300 + 300 + 2 * 300 * 200 + 200
    pooling = 200 * 5 + 5 + 5 * 1 + 1
    head = 200 * 100 + 100 + 100 * 10 + 10 + 10 * 5 + 5 + 5 * 2 + 2 + 2 * (100 + 10 + 5)
    assert sum(each.numel() for each in network.parameters()) == convs + pooling + head
    kinds = [type(layer).__name__ for layer in network.head]
    assert kinds == ["Linear", "LeakyReLU", "BatchNorm1d"] * 3 + ["Linear"]


@pytest.mark.parametrize("gated", [False, True])
def test_batches_of_documents_equal_the_forward_pass(gated):
    torch.manual_seed(0)
    graphs = [random_graph(nodes, 50) for nodes in (2, 170, 30)]  # enough for the tuned product
    for graph in graphs:
        graph.x, graph.y = graph.x / 7, graph.y[:1]
    architecture = MODELS.create("graphconv:widths=300-40,activation=leaky_relu")
    network = build(architecture, 50, graphs=True)
    network.head.weight.data /= 30
    gate = Gating().build(50).requires_grad_(False) if gated else None
    model = Parts(None, gate, network).assemble().eval()
    batch = Collator(architecture, graphs, CPU, gated, documents=True).batch(torch.arange(3))
    assert isinstance(batch.blocks[0], DocumentBlock)
    whole = Batch.from_data_list(graphs)
    expected = model(whole.x, whole.edge_index, whole.batch)
    model.parameters = network.parameters
    assert_same_outputs_and_gradients(model, batch, expected)


def test_vectors_are_standardised_over_the_given_graphs(texts):
    vectors, graphs = texts.vectors.clone(), texts.data[:5]
    vectors[:, 1] = 0.3
    rows = WordVectors(vectors, graphs)(ids := torch.cat([graph.x for graph in graphs]))
    raw = vectors[ids].double()
    expected = ((raw - raw.mean(0)) / raw.std(0, correction=0)).index_fill(1, torch.tensor(1), 0)
    torch.testing.assert_close(rows, expected.float())


@pytest.mark.parametrize("source", [MoviesLinear, MoviesComplex])
@pytest.mark.parametrize(
    ("name", "gating"), [("graphconv", None), ("graphconv", Gating()), ("gat", None)]
)
def test_a_model_of_text_learns_and_is_fused(source, name, gating, options, train_on, tmp_path):
    dataset = source(**options).load(Files(None, tmp_path, offline=True))
    made, stored = (train_on(dataset, f"{name}:{SMALL}", gating=gating) for _ in range(2))
    assert made.accuracy >= 7 / 8
    (file,) = (tmp_path / "models").glob("*.safetensors")
    assert not any(key.startswith("encoder") for key in load_file(file))

    bound = gnnxbench.bind(stored.module, stored.data)
    assert bound.engine == "fused"
    labels = torch.cat([dataset.data[i].y for i in dataset.test])
    assert (bound.predict(dataset.test) == labels).float().mean() == made.accuracy
    plain = gnnxbench.bind(made.module, made.data, fuse=False)
    ours, theirs = (each.explain("grad_input", dataset.test) for each in (bound, plain))
    torch.testing.assert_close(*(each.tensors["node_scores"] for each in (ours, theirs)))


def test_the_rate_runs_one_cycle_and_the_norms_end_with_the_last_statistics(texts):
    architecture = MODELS.create("graphconv:widths=4,mlp=3,schedule=one_cycle,lr=0.1,dropout=0.5")
    torch.manual_seed(0)
    network = architecture.build(6, 2, graphs=True)
    model = Parts(WordVectors(texts.vectors, texts.data), None, network).assemble()
    (batch,) = Collator(architecture, texts.data, CPU, documents=True).batches(texts.train)
    trainer, rates = fitting.Trainer(architecture, model, fitting.Objective(), [batch], 10), []
    for _ in range(10):
        rates.append(trainer.optimizer.param_groups[0]["lr"])
        trainer.epoch()
    assert max(rates) == pytest.approx(0.1)
    assert max(rates[0], rates[-1]) < 0.01

    trainer.calibrate()
    cut = deepcopy(model).eval()
    cut.model.head = cut.model.head[:2]
    inputs, norm = batch.logits(cut).detach(), network.head[2]
    torch.testing.assert_close(
        (norm.running_mean, norm.running_var), (inputs.mean(0), inputs.var(0))
    )


def test_a_quick_training_reads_fewer_documents(texts, train_on, monkeypatch):
    seen, epoch = [], fitting.Trainer.epoch
    monkeypatch.setattr(training, "QUICK_DOCUMENTS", 10)
    monkeypatch.setattr(fitting.Trainer, "epoch", lambda t: seen.extend(t.train) or epoch(t))
    train_on(texts, "graphconv:widths=4,epochs=1", quick=True)
    assert sum(len(batch.y) for batch in seen) == 10


@pytest.mark.parametrize(
    ("spec", "message"),
    [("batch_size=1", "raise batch_size"), ("features=degree", "word vectors"), ("mlp=0", "width")],
)
def test_options_that_cannot_work_are_refused(texts, train_on, spec, message):
    with pytest.raises(InputError, match=message):
        train_on(texts, f"graphconv:{spec}")


def test_a_spec_can_take_the_perceptron_away(texts):
    plain = MODELS.create("graphconv:mlp=none", texts.model_options["graphconv"])
    assert isinstance(plain.build(6, 2, graphs=True).head, torch.nn.Linear)


def test_a_run_takes_a_users_corpus(options, tmp_path):
    dataset = "movies_complex:" + ",".join(f"{key}={path}" for key, path in options.items())
    board = gnnxbench.run(dataset, f"graphconv:{SMALL}", "grad_input", out=tmp_path)
    assert set(board["status"]) == {"ok"}
    precision = board.set_index("explainer")["average_precision"]
    assert precision["truth"] == 1
    assert precision["grad_input"] > precision["random"]
    assert "1 of 13 words" in (tmp_path / "leaderboard.json").read_text(encoding="utf-8")
