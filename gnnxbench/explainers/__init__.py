"""The explainers, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.explainers.base import Explainer


def _entry(path: str, summary: str) -> Entry:
    return Entry(f"{__name__}.{path}", summary)


EXPLAINERS: "Registry[Explainer]" = Registry(
    "explainer",
    {
        "random": _entry("random:Random", "Uniform scores: the baseline of every table"),
        "gradients": _entry("gradient:Gradients", "Gradient of the output"),
        "grad_input": _entry("gradient:GradInput", "Gradient times input"),
        "smoothgrad": _entry("gradient:SmoothGrad", "Input times the mean gradient under noise"),
        "integrated_gradients": _entry(
            "gradient:IntegratedGradients", "Input times the mean gradient from zero to the input"
        ),
        "cam": _entry("cam:CAM", "Class activation map of a model that pools"),
        "gradcam": _entry("cam:GradCAM", "Node states weighed by their gradients"),
        "gnnexplainer": _entry("gnnexplainer:GNNExplainer", "A soft mask learned for each target"),
        "kedge": _entry("kedge:KEdge", "The learned edge gates of a gated model"),
        "knode": _entry("kedge:KNode", "The learned node gates of a gated model"),
        "pool_attention": _entry("pool_attention:PoolAttention", "Weights of attention pooling"),
    },
)
