"""A KEdge training epoch: ours, and Equations (2) and (3) of Nauen (2021) in plain PyG."""

from collections.abc import Callable
from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data

from bench.contests import Disagreement
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.engine.gates import Gated
from gnnxbench.models import MODELS
from gnnxbench.models.batches import Collator
from gnnxbench.models.fitting import MAX_GRADIENT_NORM, Objective, Trainer
from gnnxbench.models.kedge import KEdge
from gnnxbench.models.network import Network

MASKEDNESS = 0.1
TOLERANCE = 1e-3  # of the difference of two gradients, relative to their norm

Epoch = Callable[[], None]


class LiteralKEdge(nn.Module):
    """Table 3's model with HardKuma gates, on the whole graph. It starts from the given weights."""

    def __init__(self, gate: KEdge, network: Network) -> None:
        super().__init__()
        self.weight, self.theta = deepcopy(gate.weight), deepcopy(gate.theta)
        self.network = deepcopy(network)

    def parameter(self, which: int, data: Data) -> Tensor:
        """Equation (2)."""
        source, receiver = data.edge_index
        projected = F.linear(data.x, self.weight[which])
        pairs = torch.cat([projected[source], projected[receiver]], dim=1)
        return torch.exp(-F.leaky_relu(pairs @ self.theta[which, 0], 0.2)).clamp(1e-6, 100)

    def loss(self, data: Data, labelled: Tensor) -> Tensor:
        """Equation (3)."""
        a, b = self.parameter(0, data), self.parameter(1, data)
        # The clamp keeps the gradient of the root finite.
        kuma = (1 - (1 - torch.rand_like(a)) ** (1 / b)).clamp_min(1e-12) ** (1 / a)
        gates = (1.2 * kuma - 0.1).clamp(0, 1)
        prob_zero = 1 - (1 - (1 / 12) ** a) ** b
        x = data.x
        for conv in self.network.convs:
            x = self.network.activate(conv(x, data.edge_index, gates))
        task = F.cross_entropy(self.network.head(x)[labelled], data.y[labelled])
        return task + MASKEDNESS * (1 - prob_zero).mean()


def contest(dataset_name: str, files: Files) -> tuple[Epoch, Epoch]:
    """Our epoch and the peer's on a citation graph, once their gradients have been compared."""
    dataset = DATASETS.create(dataset_name).load(files)
    data, architecture = dataset.data, MODELS.create("gcn", dataset.model_options["gcn"])
    assert isinstance(data, Data)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        gate = KEdge(data.num_features, maskedness=MASKEDNESS)
        network = architecture.build(data.num_features, dataset.classes, graphs=False)
    batch = Collator(architecture, data, torch.device("cpu"), gated=True).batch(dataset.train)
    ours = Trainer(architecture, Gated(gate, network), Objective(), [batch], architecture.epochs)
    peer = LiteralKEdge(gate, network)

    # Dropout is off for the comparison, since the field has fewer rows to draw for.
    network.eval()
    peer.eval()
    _compare(
        _gradients(lambda: ours.loss(batch), ours.model),
        _gradients(lambda: peer.loss(data, dataset.train), peer),
    )

    peer.train()
    optimizer = torch.optim.Adam(
        peer.parameters(), architecture.lr, weight_decay=architecture.weight_decay, fused=True
    )

    def peer_epoch() -> None:
        peer.loss(data, dataset.train).backward()
        nn.utils.clip_grad_norm_(peer.network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return ours.epoch, peer_epoch


def _gradients(loss: Callable[[], Tensor], model: nn.Module) -> tuple[Tensor, ...]:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return torch.autograd.grad(loss(), list(model.parameters()))


def _compare(ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...]) -> None:
    for own, other in zip(ours, theirs, strict=True):
        gap = float((own - other).norm() / other.norm())
        if not gap <= TOLERANCE:
            raise Disagreement(f"a gradient of shape {tuple(own.shape)} is off by {gap:.2g}")
