"""The published experiments, by name. `reproduce` runs one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.studies.base import Study
    from gnnxbench.studies.reproduction import reproduce

__all__ = ["STUDIES", "reproduce"]


STUDIES: "Registry[Study]" = Registry(
    "study",
    __name__,
    {
        "kedge_accuracy": Entry(
            ".kedge_accuracy:KEdgeAccuracy",
            "Accuracy against edges removed (Nauen 2021, Figures 4 to 8)",
        ),
        "gradient_fidelity": Entry(
            ".gradient_fidelity:GradientFidelity",
            "Integrated fidelity of gradient methods (Nauen 2021, Table 5)",
        ),
        "kedge_fidelity": Entry(
            ".kedge_fidelity:KEdgeFidelity", "Integrated fidelity of KEdge (Nauen 2021, Table 6)"
        ),
        "movie_rationales": Entry(
            ".movie_rationales:MovieRationales",
            "Explanations of reviews against human rationales (Nauen 2021, Tables 8 to 12)",
        ),
        "attention_faithfulness": Entry(
            ".attention_faithfulness:AttentionFaithfulness",
            "Attention scores against the effect of erasing edges (Shin et al. 2025)",
        ),
        "attention_accuracy": Entry(
            ".attention_accuracy:AttentionAccuracy",
            "GAtt and nine baselines against ground truth (Shin et al. 2025)",
        ),
        "motif_accuracy": Entry(
            ".motif_accuracy:MotifAccuracy", "PGExplainer on six motif datasets (Luo et al. 2020)"
        ),
        "architectures": Entry(
            ".architectures:Architectures",
            "Attribution on four architectures (Sanchez-Lengeling et al. 2020)",
        ),
    },
)


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `gnnxbench list studies` must not pay.
    if name == "reproduce":
        return import_module("gnnxbench.studies.reproduction").reproduce
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
