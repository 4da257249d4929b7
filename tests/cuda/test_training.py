"""Every built-in model trains on the GPU, into weights that the CPU loads."""

from functools import partial

import pytest
import torch

from gnnx_kernels.hard import LAWS
from gnnxbench.models import MODELS
from gnnxbench.models.gating import Gating, NodeGating
from gnnxbench.models.training import train
from tests import zoo
from tests.cuda import cases


def labelled(kind):
    """Twelve nodes or graphs of two classes, and what else `train` needs for this kind."""
    labels = torch.arange(12) % 2
    if kind in ("node", "sparse"):
        data = zoo.random_graph(12, 20, width=4 if kind == "node" else 256, messy=True)
        data.x, data.y = data.x if kind == "node" else (data.x > 2.2).float(), labels
        return data, {}
    graphs = [zoo.random_graph(5, 7, seed=k).update({"y": labels[k, None]}) for k in range(12)]
    if kind == "graph":
        return graphs, {}
    for graph in graphs:
        graph.x = graph.x.abs().long()[:, 0 if kind == "text" else slice(2)]
    if kind == "text":
        return graphs, {"vectors": torch.randn(6, 4, generator=torch.Generator().manual_seed(0))}
    return graphs, {"imbalanced": True}


def trainer(model, kind, cache, epochs=2, **options):
    data, needs = labelled(kind)
    splits = dict(zip(("train", "val", "test"), torch.arange(12).split([6, 4, 2]), strict=True))
    architecture = MODELS.create(model, {"widths": "4-4", "epochs": epochs})
    about = {"classes": 2, "digest": kind, "seed": 0, "cache": cache}
    return partial(train, architecture, data, **splits, **about, **needs, **options)


def check(*args, **options):
    run, states = trainer(*args, **options), (torch.get_rng_state(), torch.cuda.get_rng_state())
    there, here = run(device="cuda"), run(stored_only=True)
    assert all(map(torch.equal, states, (torch.get_rng_state(), torch.cuda.get_rng_state())))
    assert all(each.is_cuda for each in there.module.state_dict().values())
    torch.testing.assert_close(
        there.module.state_dict(), here.module.state_dict(), check_device=False, rtol=0, atol=0
    )
    return here


@pytest.mark.parametrize("kind", ["node", "graph"])
@pytest.mark.parametrize("model", list(MODELS))
def test_every_architecture(gpu, model, kind, tmp_path):
    trained = check(model, kind, tmp_path)
    host, device = cases.on_both(trained.module, trained.data)
    zoo.assert_same(device.explain("gradients", [0]), host.explain("gradients", [0]), 1e-4)


@pytest.mark.parametrize("kind", ["sparse", "atoms", "text"])
def test_other_features(gpu, kind, tmp_path):
    trained = check("gcn", kind, tmp_path)
    host, device = cases.on_both(trained.module, trained.data)
    zoo.assert_same(device.explain("grad_input", [0]), host.explain("grad_input", [0]), 1e-4)


@pytest.mark.parametrize(
    ("kind", "gating"),
    [
        *(("node", Gating(distribution=name, maskedness=0.1)) for name in LAWS),
        ("sparse", Gating(remove=0.5, hard=True, form="softmax")),
        ("graph", NodeGating(form="network")),
    ],
)
def test_gated_twins(gpu, kind, gating, tmp_path):
    check("gcn", kind, tmp_path, epochs=1, gating=gating)


@pytest.mark.parametrize("kind", ["node", "sparse"])
@pytest.mark.parametrize("model", ["gcn", "gat", "sage"])
def test_epochs_on_nodes_do_not_wait_between_checks(gpu, model, kind, tmp_path_factory):
    def work(epochs):
        trainer(f"{model}:keep=last", kind, tmp_path_factory.mktemp("cache"), epochs)(device="cuda")

    assert not cases.added_waits(gpu, work)
