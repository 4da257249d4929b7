"""Time and peak memory of every registered explainer and metric, on generated data."""

import torch
from asv_runner.benchmarks.mark import SkipNotImplemented
from torch import Tensor, nn
from torch_geometric.nn import GCN, GIN, AttentionalAggregation

import gnnxbench
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS
from gnnxbench.models.gating import Gating

TASKS = ["nodes", "graphs"]
TARGETS = 50


class _PooledGIN(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.body, self.head = GIN(features, 32, 2), nn.Linear(32, classes)
        self.pool = AttentionalAggregation(nn.Linear(32, 1))

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        return self.head(self.pool(self.body(x, edge_index), batch))


class _Task:
    timeout = 300

    def setup(self, name: str, task: str) -> None:
        # Untrained weights cost the same, and do not change when training does.
        torch.manual_seed(0)
        source = "ba_community" if task == "nodes" else "ba_2motifs"
        dataset = DATASETS.create(source).load(Files.from_environment(offline=True))
        if task == "nodes":
            model = GCN(dataset.data.num_features, 32, 2, dataset.classes)
        else:
            for graph in dataset.data:  # Noise fidelity is undefined on constant features.
                graph.x = torch.randn_like(graph.x)
            model = _PooledGIN(dataset.data[0].num_features, dataset.classes)
        explainer = EXPLAINERS.create(name) if name in EXPLAINERS else None
        if isinstance(explainer, Gating):
            width = (dataset.data if task == "nodes" else dataset.data[0]).num_features
            model = gnnxbench.Gated(explainer.build(width), model)
        self.bound = gnnxbench.bind(model.eval(), dataset.data)
        self.targets = dataset.candidates[:TARGETS].tolist()


class Explain(_Task):
    param_names = ("explainer", "task")
    params = (list(EXPLAINERS), TASKS)

    def setup(self, name: str, task: str) -> None:
        super().setup(name, task)
        try:
            self.bound.explain(name, self.targets[:1])
        except gnnxbench.Unsupported as error:
            raise SkipNotImplemented(str(error)) from None

    def time_explain(self, name: str, task: str) -> None:
        self.bound.explain(name, self.targets)

    def peakmem_explain(self, name: str, task: str) -> None:
        self.bound.explain(name, self.targets)


class Score(_Task):
    param_names = ("metric", "task")
    params = (list(METRICS), TASKS)

    def setup(self, name: str, task: str) -> None:
        super().setup(name, task)
        self.found = self.bound.explain("gradients", self.targets)

    def time_score(self, name: str, task: str) -> None:
        self.bound.score(self.found, [name])

    def peakmem_score(self, name: str, task: str) -> None:
        self.bound.score(self.found, [name])
