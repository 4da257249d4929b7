"""From an architecture and data to a trained model, through the cache."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from gnnxbench.core.cache import Stored, remember
from gnnxbench.core.errors import InputError
from gnnxbench.models.base import Architecture
from gnnxbench.models.batches import Collator, Whole
from gnnxbench.models.features import choose_features
from gnnxbench.models.fitting import Objective, final_gates, fit
from gnnxbench.models.gating import Gating
from gnnxbench.models.network import Encoder, Parts
from gnnxbench.models.words import WordVectors

# Raise this when a change to the networks or their training makes stored weights stale.
FORMAT = 2
QUICK_ITEMS, QUICK_DOCUMENTS = 8192, 512  # that a quick training learns from, at most
TOLERANCE = 0.01  # within which a share of removed gates meets `remove`


class Untrained(Exception):
    """The cache has no such model, and training it was not asked for."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Trained:
    module: nn.Module  # in evaluation mode, on the device that was asked for; returns logits
    data: Data | list[Data]  # what it is to be explained on
    features: Literal["given", "degree"]
    accuracy: float  # on the test split
    majority: float  # the test accuracy of always answering the test split's commonest class
    digest: str  # of the weights
    seconds: float  # that training took, when it was done
    roc_auc: float | None = None  # on the test split, if the classes are imbalanced
    removed: float | None = None  # a twin's share of test-time gates at 0, over all the data
    collapsed: bool = False  # whether a twin's test-time gates are all equal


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
    imbalanced: bool = False,
    gating: Gating | None = None,
    vectors: Tensor | None = None,
    stored_only: bool = False,
) -> Trained:
    """Train a classifier of the nodes of one graph, or of a list of graphs, or load it.

    `digest` identifies the data and its split. Every device shares one stored model. Two
    `imbalanced` classes are weighted, and judged by ROC-AUC. With `gating`, the model is the
    architecture's gated twin. With `vectors`, the features are ids of its rows. With `stored_only`,
    a model that the cache lacks raises `Untrained`.
    """
    where = torch.device(device)
    documents = vectors is not None
    if documents and architecture.features == "degree":
        raise InputError("features=degree cannot stand beside word vectors; leave it out")
    data, features = choose_features(architecture, data)
    graphs = data if isinstance(data, list) else [data]
    words, sizes, width = None, None, graphs[0].x.size(-1)
    if vectors is not None:
        words, width = WordVectors(vectors, (graphs[i] for i in train.tolist())), vectors.size(1)
    elif isinstance(data, list) and not data[0].x.is_floating_point():
        sizes = (torch.cat([graph.x for graph in data]).amax(0) + 1).tolist()
        width = architecture.layer_widths[0]

    def build() -> nn.Module:
        network = architecture.build(width, classes, graphs=isinstance(data, list))
        encoder = Encoder(sizes, width) if sizes else words
        return Parts(encoder, gating.build(width) if gating else None, network).assemble().to(where)

    def make() -> Stored:
        if stored_only:
            raise Untrained
        start = perf_counter()
        collator = Collator(
            architecture, data, where, gated=gating is not None, documents=documents
        )
        remove = gating.remove if gating and gating.can_close else None
        miss = None if remove is None else partial(_miss, remove, collator.wholes)
        with _seeded(seed, where), torch.enable_grad():
            few = QUICK_DOCUMENTS if documents else QUICK_ITEMS
            items = train[torch.randperm(len(train))][: few if quick else None]
            batches = collator.batches(items, architecture.batch_size)
            counts = torch.cat([batch.y for batch in batches]).bincount(minlength=classes)
            objective = Objective(1 / counts if imbalanced else None)
            held_out = collator.batches(val)
            model = fit(architecture, build, objective, batches, held_out, miss, quick=quick)
        unseen = collator.batches(test)
        outcome = objective.evaluate(model, unseen)
        facts: dict[str, Any] = {
            "accuracy": outcome.accuracy,
            "roc_auc": outcome.roc_auc,
            "majority": int(torch.cat([batch.y for batch in unseen]).bincount().max()) / len(test),
        }
        if gating:
            gates = final_gates(model, collator.wholes)
            # Equal rows can be rounded differently by vectorised code.
            collapsed = torch.allclose(gates, gates[:1], rtol=0, atol=1e-5)
            facts |= {"removed": _removed(gates), "collapsed": collapsed}
        return Stored(model.cpu().state_dict(), facts | {"seconds": perf_counter() - start})

    kind = type(architecture)
    key = {
        "format": FORMAT,
        "architecture": f"{kind.__module__}.{kind.__qualname__}",
        "options": architecture.recorded,
        "gating": gating and {"over": gating.over, **gating.gate_options},
        "data": digest,
        "imbalanced": imbalanced,
        "seed": seed,
        "quick": quick,
    }
    checkpoint = remember(cache / "models", key, make)
    with _seeded(seed, where):
        module = build()
    module.load_state_dict(checkpoint.tensors)
    return Trained(
        module=module.eval(),
        data=data,
        features=features,
        digest=checkpoint.digest,
        **checkpoint.facts,
    )


def _miss(remove: float, wholes: list[Whole], model: nn.Module) -> float:
    return max(abs(_removed(final_gates(model, wholes)) - remove) - TOLERANCE, 0.0)


def _removed(gates: Tensor) -> float:
    return int((gates == 0).sum()) / max(len(gates), 1)


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, which PyG's layers and dropout draw from, and restore them."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"), ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        random.seed(seed)  # PyG samples SuperGAT's negative edges with this one.
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
