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
        "robust_fidelity_plus": Entry(
            ".robust:RobustFidelityPlus", "Probability lost without a random few of the top edges"
        ),
        "robust_fidelity_minus": Entry(
            ".robust:RobustFidelityMinus",
            "Probability lost without a random few of the other edges (lower is better)",
        ),
        "comprehensiveness": Entry(
            ".rationale:Comprehensiveness", "Probability lost without the top nodes"
        ),
        "sufficiency": Entry(
            ".rationale:Sufficiency", "Probability lost with only the top nodes (lower is better)"
        ),
        "comprehensiveness_aopc": Entry(
            ".rationale:ComprehensivenessAOPC",
            "comprehensiveness averaged over five sizes of the top",
        ),
        "sufficiency_aopc": Entry(
            ".rationale:SufficiencyAOPC",
            "sufficiency averaged over five sizes of the top (lower is better)",
        ),
        "unfaithfulness": Entry(
            ".unfaithfulness:Unfaithfulness",
            "How far the predicted distribution moves with only the top nodes (lower is better)",
        ),
        "delta_pc": Entry(
            ".delta:DeltaPC", "Correlation with the confidence that erasing an edge costs"
        ),
        "delta_ne": Entry(
            ".delta:DeltaNE", "Correlation with the entropy that erasing an edge adds"
        ),
        "delta_p": Entry(".delta:DeltaP", "AUROC for the edges whose erasure changes the class"),
        "sparsity": Entry(".sparsity:Sparsity", "Share of the field with a low score"),
        "stability": Entry(".rerun:Stability", "Rank agreement under noise on the features"),
        "sanity": Entry(
            ".rerun:Sanity", "Rank agreement after the weights are drawn anew (lower is better)"
        ),
        "auroc": Entry(".accuracy:AUROC", "Area under the ROC curve against ground truth"),
        "average_precision": Entry(
            ".accuracy:AveragePrecision", "Average precision against ground truth"
        ),
        "eraser_auprc": Entry(
            ".accuracy:EraserAUPRC", "ERASER's precision-recall area over tokens"
        ),
        "precision_at_k": Entry(".accuracy:PrecisionAtK", "Share of the top edges that is true"),
        "jaccard": Entry(".accuracy:Jaccard", "Overlap of the top edges with the true ones"),
    },
)
