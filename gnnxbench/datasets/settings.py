"""Model and metric options that several datasets share."""

from typing import Any

from gnnxbench.datasets.base import Settings


def every_model(shared: dict[str, Any], **own: dict[str, Any]) -> Settings:
    """Options by model name: `shared` for all, under each model's `own`."""
    names = ("gcn", "graphconv", "sgc", "gat", "gin", "sage")
    return {name: shared | own.get(name, {}) for name in names}


def noise(samples: int, steps: int) -> Settings:
    """Smaller sizes for the metrics that resample features, where evaluations are dear."""
    return {
        "integrated_fidelity": {"samples": samples, "steps": steps},
        "rdt_fidelity": {"samples": samples},
    }
