"""Model options that several datasets share."""

from typing import Any

from gnnxbench.datasets.base import Settings


def every_model(shared: dict[str, Any], **own: dict[str, Any]) -> Settings:
    """Options by model name: `shared` for all, under each model's `own`."""
    names = ("gcn", "graphconv", "sgc", "gat", "gin", "sage")
    return {name: shared | own.get(name, {}) for name in names}
