"""Make a model's pooling visible to a `TorchFunctionMode`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.overrides import wrap_torch_function
from torch_geometric.nn.pool import glob
from torch_geometric.utils import scatter

_LOCK = threading.RLock()


@wrap_torch_function(lambda x, batch, **options: (x, batch))
def global_pool(x: Tensor, batch: Tensor, **options: Any) -> Tensor:
    return scatter(x, batch, **options)


@contextmanager
def visible_pooling() -> Iterator[None]:
    """PyG's `global_*_pool` functions show up as one call of `global_pool`.

    Models hold those functions under any name, but all of them end in this `scatter`.
    """
    with _LOCK:
        before, glob.scatter = glob.scatter, global_pool
        try:
            yield
        finally:
            glob.scatter = before
