"""Generated graphs with a planted cause, and plain PyG models trained on them.

Nothing here comes from gnnxbench, so every commit explains the same weights on the same data.
"""

import hashlib
import os
from itertools import product
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GAT, GCN, GIN, AttentionalAggregation, MeanAggregation

TASKS = ["nodes", "graphs"]
MODELS = ["plain", "attention"]
GRAPHS = {"nodes": 512, "graphs": 64}
SIZE, MOTIF = 20, 5
FEATURES, WIDTH, CLASSES = 16, 32, 4

_WEIGHTS = Path(__file__).parents[2] / ".asv" / "weights"


class Task:
    """Each graph is a five-cycle on a tree of noise. Four nodes of the cycle hint at the class.

    The node task classifies the fifth, in the union of the graphs.
    """

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name, self.device, count = name, device, GRAPHS[name]
        self.labels = torch.arange(count, device=device) % CLASSES
        x, ends = (each.to(device) for each in _generate(count))
        true, tokens = (torch.arange(SIZE) < MOTIF).to(device), torch.arange(SIZE, device=device)
        firsts = torch.arange(count, device=device) * SIZE
        self.items = firsts if name == "nodes" else firsts // SIZE
        self.joined = Data(
            x.flatten(0, 1),
            (ends + firsts[:, None, None]).transpose(0, 1).flatten(1),
            node_mask=true.repeat(count),
        )
        self.data: Data | list[Data] = self.joined
        if name == "graphs":  # They are documents too, for the metrics of tokens.
            marks = {"node_mask": true, "token_node": tokens, "token_mask": true}
            self.data = [Data(*graph, **marks) for graph in zip(x, ends, strict=True)]

    def loss(self, model: nn.Module) -> Tensor:
        inputs = [self.joined.x, self.joined.edge_index]
        if self.name == "graphs":
            inputs.append(self.items.repeat_interleave(SIZE))
        return F.cross_entropy(model(*inputs)[self.items], self.labels)

    def model(self, kind: str) -> nn.Module:
        """Trained once and kept on disk, since each case runs in a process of its own."""
        key = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
        path = _WEIGHTS / f"{self.name}-{kind}-{key}.pt"
        model = _untrained(self.name, kind)
        if not path.exists():
            Task(self.name)._train(model, path)
        model.load_state_dict(torch.load(path))
        return model.to(self.device).eval()

    def _train(self, model: nn.Module, path: Path) -> None:
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=0.01)
        for _ in range(60):
            optimizer.zero_grad()
            self.loss(model).backward()
            optimizer.step()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        torch.save(model.state_dict(), partial)
        partial.replace(path)


class _Pooled(nn.Module):
    def __init__(self, body: nn.Module, pool: nn.Module) -> None:
        super().__init__()
        self.body, self.pool, self.head = body, pool, nn.Linear(WIDTH, CLASSES)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        return self.head(self.pool(self.body(x, edge_index).relu(), batch))


@torch.random.fork_rng(devices=[])
def _untrained(task: str, kind: str) -> nn.Module:
    torch.default_generator.manual_seed(0)
    shape = FEATURES, WIDTH, 2
    if task == "nodes":
        return GCN(*shape, CLASSES) if kind == "plain" else GAT(*shape, CLASSES, heads=2)
    if kind == "plain":
        # Without its own term a node passes its features on along edges alone, so edges matter.
        return _Pooled(GIN(*shape, eps=-1.0), MeanAggregation())
    return _Pooled(GAT(*shape, heads=2), AttentionalAggregation(nn.Linear(WIDTH, 1)))


def _generate(count: int) -> tuple[Tensor, Tensor]:
    """[count, SIZE, FEATURES] features and [count, 2, edges] ends."""
    generator = torch.Generator().manual_seed(0)
    cycle, rest = torch.arange(MOTIF).expand(count, -1), SIZE - MOTIF
    children = torch.arange(1, rest).expand(count, -1)
    parents = (torch.rand(children.shape, generator=generator) * children).long()
    anchors = torch.randint(rest, cycle.shape, generator=generator)
    first = torch.cat([cycle, cycle, MOTIF + children], 1)
    second = torch.cat([cycle.roll(1, 1), MOTIF + anchors, MOTIF + parents], 1)
    ends = torch.stack([first, second], 1)
    x, graphs = 0.5 * torch.randn(count, SIZE, FEATURES, generator=generator), torch.arange(count)
    x[graphs, 1:MOTIF, graphs % CLASSES] += 1.5
    return x, torch.cat([ends, ends.flip(1)], 2)


# PyG generates code for each type of layer. Here that happens once, before the fork server forks.
for _task, _kind in product(TASKS, MODELS):
    _untrained(_task, _kind)
