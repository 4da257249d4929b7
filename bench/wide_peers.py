"""Every explainer and metric that PyG or Captum has, on each target's exact subgraph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from captum import attr
from torch import Tensor, nn
from torch_geometric.explain import AttentionExplainer, DummyExplainer, Explanation
from torch_geometric.explain.metric import unfaithfulness as pyg_unfaithfulness
from torch_geometric.nn import SuperGATConv

from bench import peers
from bench.calls import EPOCHS, GNNEXPLAINER, IG, IG_STEPS
from bench.contests import Peer
from bench.workloads import Workload
from gnnxbench import Unsupported

SMOOTHING = 20


class Rival(NamedTuple):
    spec: str
    peer: Peer
    kind: str = "node_scores"  # what the answers are compared with; "value" for a metric
    # Its answers differ by design, or by its own noise. Tests compare these with formulas.
    compared: bool = True
    given: str = "gradients"  # the explanations that the peer starts from


class _Rows(nn.Module):
    """The target's outputs for [V, n, F] features, as Captum wants a model."""

    def __init__(self, work: Workload) -> None:
        super().__init__()
        self.model = peers._frozen(work)

    def forward(self, x: Tensor, graph: Any) -> Tensor:
        return (peers.loop if len(x) == 1 else peers.union)(self.model, graph, x)


def _captum(
    make: Callable[[nn.Module], Any], work: Workload, items: Sequence[Any], **options: Any
) -> list[Tensor]:
    method, answers = make(_Rows(work)), []
    for item in items:
        graph = work.subgraph(item.target)
        x = graph.x[None].requires_grad_()
        found = method.attribute(
            x, target=int(item.predicted), additional_forward_args=(graph,), **options
        )
        answers.append(found[0].detach().norm(dim=1)[torch.searchsorted(graph.nodes, item.nodes)])
    return answers


def _attention(work: Workload, items: Sequence[Any]) -> list[Tensor]:
    if any(isinstance(each, SuperGATConv) for each in work.model.modules()):
        raise Unsupported("PyG's AttentionExplainer finds no attention in this layer")
    explainer = peers._explainer(work, AttentionExplainer("mean"), edge_mask_type="object")
    graphs = (work.subgraph(item.target) for item in items)
    return [explainer(graph.x, graph.edge_index, index=graph.row).edge_mask for graph in graphs]


@torch.inference_mode()
def _fidelity(work: Workload, items: Sequence[Any]) -> list[Tensor]:
    """PyG's `fidelity` scales edges and compares classes. This deletes them, in two passes."""
    model, answers = peers._frozen(work), []
    for item in items:
        graph = work.subgraph(item.target)
        top = item.edges[item.edge_scores.argsort(descending=True)[: -(-len(item.edges) // 5)]]
        both = graph.edge_index, graph.edge_index[:, ~torch.isin(graph.edges, top)]
        p, q = (model(graph.x, edges)[graph.row or 0].softmax(0)[item.predicted] for edges in both)
        answers.append((p - q if len(item.edges) else p * torch.nan)[None].double())
    return answers


@torch.inference_mode()
def _unfaithfulness(work: Workload, items: Sequence[Any]) -> list[Tensor]:
    explainer = peers._explainer(work, DummyExplainer(), node_mask_type="object")
    answers = []
    for item in items:
        graph = work.subgraph(item.target)
        top = item.nodes[item.node_scores.argsort(descending=True)[: -(-len(item.nodes) // 4)]]
        mask = torch.isin(graph.nodes, top).float()[:, None]
        found = Explanation(node_mask=mask, x=graph.x, edge_index=graph.edge_index, index=graph.row)
        found._model_args = []
        answers.append(torch.tensor([pyg_unfaithfulness(explainer, found)]))
    return answers


def _smoothing(model: nn.Module) -> Any:
    return attr.NoiseTunnel(attr.InputXGradient(model))


RIVALS = {
    "gradients": Rival("gradients", partial(_captum, attr.Saliency)),
    "grad_input": Rival("grad_input", partial(_captum, attr.InputXGradient)),
    # Captum's sees no functional ReLU, so here it does less work than it should.
    "guided_backprop": Rival(
        "guided_backprop", partial(_captum, attr.GuidedBackprop), compared=False
    ),
    "smoothgrad": Rival(
        f"smoothgrad:samples={SMOOTHING}",
        partial(_captum, _smoothing, nt_samples=SMOOTHING, stdevs=0.15),
        compared=False,
    ),
    "integrated_gradients": Rival(IG, partial(peers.captum, steps=IG_STEPS)),
    "gnnexplainer": Rival(
        GNNEXPLAINER,
        partial(peers.gnnexplainer, epochs=EPOCHS),
        "edge_scores",
        given="gnnexplainer:epochs=0",
    ),
    "avg_attention": Rival("avg_attention", _attention, "edge_scores", compared=False),
    "fidelity_plus": Rival("fidelity_plus", _fidelity, "value", given="random"),
    "unfaithfulness": Rival("unfaithfulness", _unfaithfulness, "value", False, "random"),
}
