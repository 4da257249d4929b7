"""Which explainer can be trusted on a model of your own? `python examples/own_model.py`"""

import torch
import torch.nn.functional as F
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GAT

import gnnxbench

torch.manual_seed(0)
data = KarateClub()[0]
data.test_mask = ~data.train_mask  # targets are drawn from here

model = GAT(data.num_features, 16, num_layers=2, out_channels=4)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(50):
    optimizer.zero_grad()
    logits = model(data.x, data.edge_index)
    F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
    optimizer.step()

board = gnnxbench.run(
    datasets={"club": data},
    models={"my GAT": model},
    explainers=["gatt", "integrated_gradients", "gnnexplainer", "occlusion"],
    metrics=["fidelity_plus", "fidelity_minus"],
    out="results/own_model",
)
print(board[["explainer", "fidelity_plus", "fidelity_minus", "model_accuracy"]])

# The best of them, on every node.
found = gnnxbench.explain(model, data, board["explainer"][0])
print(found.to_frame(top=2))
