"""From an architecture and data to a trained model, through the cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import Literal

import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.models.base import Architecture
from gnnxbench.models.batches import collate
from gnnxbench.models.features import choose_features
from gnnxbench.models.fitting import evaluate, fit
from gnnxbench.models.network import Network
from gnnxbench.models.store import Checkpoint, remember


@dataclass(frozen=True, kw_only=True, eq=False)
class Trained:
    module: Network  # in evaluation mode, on the device that was asked for; returns logits
    data: Data | list[Data]  # what it is to be explained on
    features: Literal["given", "degree"]
    accuracy: float  # on the test split
    majority: float  # the test accuracy of always answering the test split's commonest class
    digest: str  # of the weights
    seconds: float  # that training took, when it was done


def train(
    architecture: Architecture,
    data: Data | list[Data],
    *,
    train: Tensor,
    val: Tensor,
    test: Tensor,
    classes: int,
    digest: str,
    seed: int,
    cache: Path,
    quick: bool = False,
    device: torch.device | str = "cpu",
) -> Trained:
    """Train a classifier of the nodes of one graph, or of a list of graphs, or load it.

    `digest` identifies the data and its split. Every device shares one stored model.
    """
    where = torch.device(device)
    data, features = choose_features(architecture, data)
    graphs = isinstance(data, list)
    width = (data[0] if isinstance(data, list) else data).x.size(1)

    def build() -> Network:
        return architecture.build(width, classes, graphs=graphs).to(where)

    def make() -> Checkpoint:
        start = perf_counter()
        with _seeded(seed, where), torch.enable_grad():
            shuffled = train[torch.randperm(len(train))]
            parts = shuffled.tensor_split(
                -(-len(train) // architecture.batch_size) if graphs else 1
            )
            batches = [collate(architecture, data, part, where) for part in parts]
            held_out = collate(architecture, data, val, where)
            network = fit(architecture, build, batches, held_out, quick=quick)
        unseen = collate(architecture, data, test, where)
        facts = {
            "accuracy": evaluate(network, unseen)[0],
            "majority": int(unseen.y.bincount().max()) / len(test),
            "seconds": perf_counter() - start,
        }
        return Checkpoint(network.cpu().state_dict(), facts)

    kind = type(architecture)
    key = {
        "architecture": f"{kind.__module__}.{kind.__qualname__}",
        "options": asdict(architecture),
        "data": digest,
        "seed": seed,
        "quick": quick,
    }
    checkpoint = remember(cache, key, make)
    with _seeded(seed, where):
        module = build()
    module.load_state_dict(checkpoint.weights)
    return Trained(
        module=module.eval(),
        data=data,
        features=features,
        digest=checkpoint.digest,
        **checkpoint.facts,
    )


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, which PyG's layers and dropout draw from, and restore them."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
