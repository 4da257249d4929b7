"""The metrics, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.metrics.base import Metric


def _entry(path: str, summary: str) -> Entry:
    return Entry(f"{__name__}.{path}", summary)


METRICS: "Registry[Metric]" = Registry(
    "metric",
    {
        "integrated_fidelity": _entry(
            "noise:IntegratedFidelity", "rdt_fidelity averaged over all explanation sizes"
        ),
        "rdt_fidelity": _entry(
            "noise:RDTFidelity", "How often the class survives noise on all but the top nodes"
        ),
        "fidelity_plus": _entry("deletion:FidelityPlus", "Probability lost without the top edges"),
        "fidelity_minus": _entry(
            "deletion:FidelityMinus", "Probability lost with only the top edges (lower is better)"
        ),
        "characterization": _entry(
            "deletion:Characterization", "Harmonic mean of fidelity_plus and 1 - fidelity_minus"
        ),
        "sparsity": _entry("sparsity:Sparsity", "Share of the field with a low score"),
        "auroc": _entry("accuracy:AUROC", "Area under the ROC curve against ground truth"),
        "average_precision": _entry(
            "accuracy:AveragePrecision", "Average precision against ground truth"
        ),
    },
)
