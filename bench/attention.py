"""GAtt, the Δ metrics and PGExplainer's fitting against plain PyG, and GAtt on a large graph.

PyG has neither GAtt nor the Δ metrics, so those peers are direct implementations on its layers.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from timeit import default_timer
from typing import Any

import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.explain import ExplainerConfig, ModelConfig, PGExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.utils import add_self_loops, k_hop_subgraph, to_undirected

import gnnxbench
from bench.contests import (
    Disagreement,
    Timing,
    _explain,
    _time_peer,
    same_masks,
    same_scores,
    seconds,
)
from bench.networks import GAT
from bench.peers import PASS_FLOATS, _frozen
from bench.workloads import Subgraph, Workload, trained
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files

DELTAS = ["delta_pc", "delta_ne", "delta_p"]
PG_EPOCHS = 30


def cora(files: Files, targets: int = 100) -> Workload:
    dataset = DATASETS.create("cora:normalize=true,per_class=100,candidates=all").load(files)
    data = dataset.data
    build = partial(GAT, data.num_features, 64, dataset.classes)
    model = trained(build, (data.x, data.edge_index), data.y, dataset.train, epochs=60)
    return Workload("Cora, GAT of 64", model, data, _draw(data.num_nodes, targets), hops=2)


def arxiv_sized(nodes: int = 170_000, edges: int = 1_200_000, targets: int = 1000) -> Workload:
    """Undirected, so that the hubs send as well as receive, and lie in many fields."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        popular = torch.multinomial(torch.arange(1, nodes + 1) ** -0.75, edges // 2, True)
        pairs = torch.stack([torch.randint(nodes, (edges // 2,)), popular])
        data = Data(x=torch.randn(nodes, 128), edge_index=to_undirected(pairs, num_nodes=nodes))
        model = GAT(128, 64, 40).eval()
    hub = int(data.edge_index[1].bincount().max())
    title = f"{nodes:,} nodes, {data.num_edges:,} edges, a hub of {hub:,}, GAT of 64"
    return Workload(title, model, data, _draw(nodes, targets), hops=2)


def _draw(nodes: int, count: int) -> list[int]:
    return torch.randperm(nodes, generator=torch.Generator().manual_seed(0))[:count].tolist()


def gatt_seconds(work: Workload, calls: int) -> float:
    """For all the targets."""
    return _explain(work, "gatt", calls)[1] * len(work.targets)


def gatt_peak_bytes(model: nn.Module, data: Data, targets: list[int]) -> float:
    """Above the loaded model and graph. It is meant for `fresh.in_new_process`."""
    from gnnxbench.harness.machine import measure

    return measure(partial(gnnxbench.explain, model, data, "gatt", targets), "cpu")[1].peak_bytes


def gatt(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    found, ours = _explain(work, "gatt", calls)
    answers = {item.target: item.edge_scores for item in found}
    time = partial(_time_peer, work, found, answers=answers, check=same_scores)
    yield Timing("PyG, sparse products", ours, time(sample=sample, peer=_gatt_on_subgraphs))
    # This one shares a forward pass, so it gets all the targets that we get.
    shared = time(sample=work.targets, peer=_gatt_on_the_graph)
    yield Timing("the same, with one pass over the whole graph", ours, shared, has_floor=False)


def _attention(model: GAT, x: Tensor, edge_index: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The edges and then the self-loops, and each layer's [sender, receiver] sparse attention."""
    matrices, size = [], (len(x), len(x))
    for conv in model.convs:
        x, (edges, alpha) = conv(x, edge_index, return_attention_weights=True)
        matrices.append(torch.sparse_coo_tensor(edges, alpha.mean(1), size, check_invariants=False))
        x = F.elu(x)
    return edges, matrices


def _products(edges: Tensor, matrices: list[Tensor], row: int) -> Tensor:
    """Only the target's row of each product is formed, where the authors form all of it."""
    reach, scores = torch.zeros(len(matrices[0]), 1), torch.zeros(edges.size(1))
    reach[row] = 1
    for matrix in reversed(matrices):
        scores += reach[edges[1], 0] * matrix._values()
        reach = matrix @ reach
    return scores


def _gatt_of(model: GAT, graph: Subgraph) -> Tensor:
    return _products(*_attention(model, graph.x, graph.edge_index), graph.row)


@torch.inference_mode()
def _gatt_on_subgraphs(work: Workload, items: Sequence[Any]) -> list[Tensor]:
    model, answers = _frozen(work), []
    for item in items:
        graph = work.subgraph(item.target)
        answers.append(_gatt_of(model, graph)[torch.searchsorted(graph.edges, item.edges)])
    return answers


@torch.inference_mode()
def _gatt_on_the_graph(work: Workload, items: Sequence[Any]) -> list[Tensor]:
    attention = _attention(_frozen(work), work.data.x, work.data.edge_index)
    return [_products(*attention, item.target)[item.edges] for item in items]


def deltas(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    def scoring(targets: list[int]) -> Callable[[], Any]:
        found = gnnxbench.explain(work.model, work.data, "gatt", targets)
        return partial(gnnxbench.score, work.model, work.data, found, DELTAS)

    answers = torch.tensor(scoring(sample)().iloc[0].tolist(), dtype=torch.float64)
    ours = seconds(scoring(work.targets), calls) / len(work.targets)
    with torch.no_grad():
        scores = torch.cat([_gatt_of(work.model, work.subgraph(target)) for target in sample])
    times = {}
    for name, floats in {"PyG, loop": 0, "PyG, union": PASS_FLOATS}.items():
        _erasures(deepcopy(work.model), work.subgraph(sample[0]), floats)  # to warm up
        start = default_timer()
        model = _frozen(work)
        effects = [_erasures(model, work.subgraph(target), floats) for target in sample]
        theirs = _pooled(scores, torch.cat(effects))
        times[name] = (default_timer() - start) / len(sample)
        if not (gap := (answers - theirs).abs().max()) <= 1e-3:
            raise Disagreement(f"the pooled Δ scores differ by up to {gap:.1e}")
    fastest = min(times, key=times.__getitem__)
    yield Timing(fastest, ours, times[fastest])


@torch.inference_mode()
def _erasures(model: GAT, graph: Subgraph, floats: int) -> Tensor:
    """[edges + nodes, 3]: what zeroing each message does, in passes of about so many `floats`."""
    for conv in model.convs:  # PyG's masks do not reach the self-loops that a layer adds.
        conv.add_self_loops = False
    size = len(graph.x)
    edges, _ = add_self_loops(graph.edge_index, num_nodes=size)
    near = torch.arange(size) == graph.row
    for _ in model.convs[1:]:
        near[edges[0, near[edges[1]]]] = True
    # The other edges carry nothing to the target, so their effect is known without a pass.
    used = near[edges[1]].nonzero().flatten()
    before = model(graph.x, edges)[[graph.row]].double().softmax(1)
    after = before.repeat(edges.size(1), 1)
    for erased in used.split(max(1, floats // graph.x.numel())):
        copies = torch.arange(len(erased))
        union = (edges[:, None] + size * copies[:, None]).flatten(1)
        mask = (torch.arange(edges.size(1)) != erased[:, None]).float()
        set_masks(model, mask.flatten(), union, apply_sigmoid=False)
        x = graph.x.expand(len(erased), -1, -1).flatten(0, 1)
        after[erased] = model(x, union)[graph.row :: size].double().softmax(1)
    clear_masks(model)
    entropy = torch.special.entr(after).sum(1) - torch.special.entr(before).sum()
    flipped = after.argmax(1) != before.argmax()
    return torch.stack([before.max() - after.amax(1), entropy, flipped], dim=1)


def _pooled(scores: Tensor, effects: Tensor) -> Tensor:
    correlations = torch.cat([scores[None], effects.T[:2]]).corrcoef()[0, 1:]
    return F.pad(correlations, (0, 1), value=roc_auc_score(effects[:, 2], scores))


class SharedPGExplainer(PGExplainer):
    """PyG's PGExplainer, given its subgraph's rows of the whole graph's states.

    Left to itself it computes them at every step, and on a subgraph gets the outer ones wrong.
    """

    states: Tensor

    def _get_embeddings(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.states


def pgexplainer(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    """Equal epochs and targets. PyG takes a step for each target, and we one for each batch."""
    spec = f"pgexplainer:epochs={PG_EPOCHS}"
    bound = gnnxbench.bind(work.model, work.data)
    # Without noise, on one target and from the same weights, the two take the same steps.
    for target in sample[:: max(1, len(sample) // 5)]:
        peer = SharedPGExplainer(PG_EPOCHS)
        peer.coeffs = peer.coeffs | {"bias": 0.5}
        _start(peer, bound.fit("pgexplainer:epochs=0", [target]).weights)
        fitted = bound.fit(f"{spec},noise=false", [target])
        same_masks([bound.explain(fitted, [target])[0].edge_scores], _fit(work, [target], peer))

    spec += f",examples={len(work.targets)}"
    ours = seconds(partial(gnnxbench.fit, work.model, work.data, spec, work.targets), calls)
    theirs = seconds(lambda: _fit(work, sample, SharedPGExplainer(PG_EPOCHS)), 1)
    yield Timing("PyG", ours / len(work.targets), theirs / len(sample))


def _start(peer: PGExplainer, weights: dict[str, Tensor]) -> None:
    first, last = weights["first"].transpose(0, 1).flatten(1), weights["last"][None]
    peer.mlp[0].load_state_dict({"weight": first, "bias": weights["bias"]})
    peer.mlp[2].load_state_dict({"weight": last, "bias": weights["offset"]})


def _fit(work: Workload, targets: list[int], peer: SharedPGExplainer) -> list[Tensor]:
    """Fit on the targets' fields, which are exact for a GAT. Returns the last target's mask."""
    model, data = _frozen(work), work.data
    task = ModelConfig("multiclass_classification", "node", "raw")
    peer.connect(ExplainerConfig("phenomenon", edge_mask_type="object"), task)
    states, examples = model(data.x, data.edge_index), []  # Its last layer gives the logits.
    for target in targets:
        nodes, edges, row, _ = k_hop_subgraph(
            target, work.hops, data.edge_index, True, data.num_nodes, directed=True
        )
        given = {"target": states[nodes].argmax(1), "index": int(row)}
        examples.append((states[nodes], (model, data.x[nodes], edges), given))
    for epoch in range(peer.epochs):
        for peer.states, inputs, given in examples:
            peer.train(epoch, *inputs, **given)
    return [peer(*inputs, **given).edge_mask]
