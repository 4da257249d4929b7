"""Compare explainers on a graph of your own: `python examples/own_data.py`"""

import networkx as nx
import pandas as pd

import gnnxbench

# Three teams of 40, who mostly write to their own. Read your tables with pandas instead.
graph = nx.planted_partition_graph(3, 40, p_in=0.15, p_out=0.01, seed=0)
edges = pd.DataFrame(
    [(f"p{a}", f"p{b}") for a, b in graph.to_directed().edges], columns=["source", "target"]
)
nodes = pd.DataFrame(
    {
        "id": f"p{node}",
        "label": ["sales", "design", "support"][team],
        "floor": float(team if node % 3 else node % 4),
        "years": float(node % 7),
    }
    for node, team in graph.nodes(data="block")
)

board = gnnxbench.run(
    datasets={"teams": (edges, nodes)},
    models="gcn",
    explainers=["gradients", "gnnexplainer"],
    metrics="fidelity_plus",
    seeds=2,
    out="results/own_data",
)
print(board[["explainer", "fidelity_plus", "fidelity_plus_low", "fidelity_plus_high"]])
