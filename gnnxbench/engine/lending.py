"""What a user's own code is lent: copies of the data, and global generators that are seeded."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from gnnxbench.engine.binding import Binding
from gnnxbench.engine.draws import stream_key
from gnnxbench.engine.reading import TRUTH

# Going through every graph of a large dataset takes too long to do it for each probe.
_BLIND: WeakKeyDictionary[Binding, Any] = WeakKeyDictionary()


@contextmanager
def seeded(seed: int, stream: str) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, and restore them afterwards."""
    key, states = stream_key(seed, stream), (random.getstate(), np.random.get_state())
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(key)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(key)
            np.random.seed(key % 2**32)
            random.seed(key)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def is_one_graph(data: Any) -> bool:
    return isinstance(data, Data) and not isinstance(data, Batch)


def graphs_of(data: Any) -> list[Data]:
    """Shallow copies, whose attributes may be set and deleted."""
    return [copy(data)] if is_one_graph(data) else [copy(data[k]) for k in range(len(data))]


def _blind(binding: Binding) -> Any:
    """The user's data without ground truth. A dataset that has none stays a dataset."""
    if binding.records.keys.isdisjoint(TRUTH):
        return binding.data
    graphs = graphs_of(binding.data)
    for graph in graphs:
        for key in TRUTH:
            del graph[key]
    return graphs[0] if is_one_graph(binding.data) else graphs


def lent(binding: Binding, targets: Iterable[int], truth: bool) -> Iterator[Any]:
    """The data for each of `targets`. The target's own graph is a copy on the model's device."""
    if not truth and binding not in _BLIND:
        _BLIND[binding] = _blind(binding)
    data, device = binding.data if truth else _BLIND[binding], binding.runner.device
    if is_one_graph(data):
        # New tensors on the same memory, so that no gradient is left over for the next target.
        private = data.clone().to(device)
        return (copy(private).detach() for _ in targets)
    if isinstance(data, list | tuple):
        return ([*data[:k], data[k].clone().to(device), *data[k + 1 :]] for k in targets)
    return (data for _ in targets)  # it makes a new Data whenever it is indexed
