"""The explainers, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.explainers.base import Explainer


EXPLAINERS: "Registry[Explainer]" = Registry(
    "explainer",
    __name__,
    {
        "random": Entry(".random:Random", "Uniform scores: the baseline of every table"),
        "gradients": Entry(".gradient:Gradients", "Gradient of the output"),
        "grad_input": Entry(".gradient:GradInput", "Gradient times input"),
        "smoothgrad": Entry(".gradient:SmoothGrad", "Input times the mean gradient under noise"),
        "integrated_gradients": Entry(
            ".gradient:IntegratedGradients", "Input times the mean gradient from zero to the input"
        ),
        "cam": Entry(".cam:CAM", "Class activation map of a model that pools"),
        "gradcam": Entry(".cam:GradCAM", "Node states weighed by their gradients"),
        "gnnexplainer": Entry(".gnnexplainer:GNNExplainer", "A soft mask learned for each target"),
        "kedge": Entry(".kedge:KEdge", "The learned edge gates of a gated model"),
        "knode": Entry(".kedge:KNode", "The learned node gates of a gated model"),
        "pool_attention": Entry(".pool_attention:PoolAttention", "Weights of attention pooling"),
    },
)
