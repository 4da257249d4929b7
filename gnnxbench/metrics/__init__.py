"""The metrics, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.metrics.base import Metric


METRICS: "Registry[Metric]" = Registry(
    "metric",
    __name__,
    {
        "integrated_fidelity": Entry(
            ".noise:IntegratedFidelity", "rdt_fidelity averaged over all explanation sizes"
        ),
        "rdt_fidelity": Entry(
            ".noise:RDTFidelity", "How often the class survives noise on all but the top nodes"
        ),
        "fidelity_plus": Entry(".deletion:FidelityPlus", "Probability lost without the top edges"),
        "fidelity_minus": Entry(
            ".deletion:FidelityMinus", "Probability lost with only the top edges (lower is better)"
        ),
        "characterization": Entry(
            ".deletion:Characterization", "Harmonic mean of fidelity_plus and 1 - fidelity_minus"
        ),
        "sparsity": Entry(".sparsity:Sparsity", "Share of the field with a low score"),
        "auroc": Entry(".accuracy:AUROC", "Area under the ROC curve against ground truth"),
        "average_precision": Entry(
            ".accuracy:AveragePrecision", "Average precision against ground truth"
        ),
    },
)
