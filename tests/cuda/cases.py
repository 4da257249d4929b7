"""Every explainer and metric, kept short, with a small model that it applies to."""

from copy import deepcopy
from dataclasses import fields

import gnnxbench
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS
from tests import zoo

LENGTHS = ("steps", "epochs", "samples", "rollouts")
SHORT, LONG = 2, 4


def lengths(registry, name):
    return [field.name for field in fields(registry.load(name)) if field.name in LENGTHS]


def spec(registry, name, length=SHORT):
    """`name`, with or without options, at this many steps, epochs or samples."""
    name, _, options = name.partition(":")
    options = [*filter(None, [options]), *(f"{each}={length}" for each in lengths(registry, name))]
    return f"{name}:{','.join(options)}" if options else name


EXPLAINING = [
    *(name for name in EXPLAINERS if not EXPLAINERS.load(name).model_level),
    # Options that take another path.
    "integrated_gradients:over=edges",
    "smoothgrad:over=edges,symmetric=true",
    "gradcam:form=pooled",
    "chefer:form=lrp",
    "gnnexplainer:node_mask=attributes,symmetric=true",
    "pgexplainer:form=authors,rim=true,symmetric=true",
]
MEASURING = [
    *(name + ":over=edges" * name.startswith("eraser") for name in METRICS),
    "delta_pc:erase=delete",
    "delta_pc:erase=logit",
    "auroc:pooled=true,own=false,candidates=induced_loops",
    "fidelity_plus:symmetric=true",
]


def task(kind, layers=("gat", "gcn")):
    """A model and its data, with self-loops, repeated edges and ground truth."""
    graphs = [zoo.with_truth(zoo.random_graph(n, 2 * n, seed=n, messy=True)) for n in (7, 4, 6)]
    if kind == "node":
        return zoo.net(layers), graphs[0]
    return zoo.net(layers, pool="attention"), graphs


def on_both(model, data, **options):
    """Bound on the CPU and on the GPU. The data stays where it is."""
    models = model, deepcopy(model).cuda()
    host, device = (gnnxbench.bind(each, data, **options) for each in models)
    assert (device.engine, device.engine_reason) == (host.engine, host.engine_reason)
    assert device.binding.graph.x.is_cuda
    return host, device


def added_waits(gpu, work):
    """The waits, by line, that `work(LONG)` has beyond those of `work(SHORT)`."""
    work(SHORT)  # what a binding indexes once
    with gpu.counting() as short:
        work(SHORT)
    with gpu.counting() as long:
        work(LONG)
    return long - short
