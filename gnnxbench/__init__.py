"""A fast, reproducible benchmark of explainers for graph neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gnnxbench.core.errors import InputError, Unsupported

if TYPE_CHECKING:
    from gnnxbench.api import (
        Algorithm,
        Explanations,
        Gated,
        KEdge,
        KNode,
        Learned,
        as_source,
        bind,
        explain,
        fit,
        from_frames,
        load,
        run,
        score,
        stored,
    )

__all__ = [
    "Algorithm",
    "Explanations",
    "Gated",
    "InputError",
    "KEdge",
    "KNode",
    "Learned",
    "Unsupported",
    "as_source",
    "bind",
    "explain",
    "fit",
    "from_frames",
    "load",
    "run",
    "score",
    "stored",
]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `gnnxbench --help` must not pay.
    if name == "__version__":
        return import_module("importlib.metadata").version("gnnxbench")
    if name in __all__:
        return getattr(import_module("gnnxbench.api"), name)
    raise AttributeError(f"module 'gnnxbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
