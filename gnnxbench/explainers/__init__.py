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
        "distance": Entry(".structure:Distance", "Closeness to the target: ignores the model"),
        "pagerank": Entry(".structure:PageRank", "Personalised PageRank: ignores the model"),
        "gradients": Entry(".gradient:Gradients", "Gradient of the output"),
        "grad_input": Entry(".gradient:GradInput", "Gradient times input"),
        "smoothgrad": Entry(".gradient:SmoothGrad", "Input times the mean gradient under noise"),
        "integrated_gradients": Entry(
            ".gradient:IntegratedGradients", "Input times the mean gradient from zero to the input"
        ),
        "guided_backprop": Entry(
            ".gradient:GuidedBackprop", "Gradient, with only its positive part past each rectifier"
        ),
        "lrp": Entry(".relevance:LRP", "Layer-wise relevance propagation"),
        "deep_taylor": Entry(".relevance:DeepTaylor", "Deep Taylor decomposition of the logit"),
        "cam": Entry(".cam:CAM", "Class activation map of a model that pools"),
        "gradcam": Entry(".cam:GradCAM", "Node states weighed by their gradients"),
        "gnnexplainer": Entry(".gnnexplainer:GNNExplainer", "A soft mask learned for each target"),
        "pgexplainer": Entry(".pgexplainer:PGExplainer", "A network that predicts edge masks"),
        "graphmask": Entry(".graphmask:GraphMask", "Learned gates on each layer's messages"),
        "dnx": Entry(".dnx:DnX", "Node weights that keep a linear surrogate's output"),
        "fastdnx": Entry(".dnx:FastDnX", "Each node's term in a linear surrogate"),
        "gatt": Entry(".attention:GAtt", "Attention summed over the computation tree"),
        "avg_attention": Entry(".attention:AvgAttention", "Attention averaged over layers"),
        "attention_rollout": Entry(
            ".attention:AttentionRollout", "Product of the layers' attention matrices"
        ),
        "attention_flow": Entry(
            ".attention_flow:AttentionFlow", "Maximum flow through the layers' attention"
        ),
        "chefer": Entry(".attention:Chefer", "Rollout of attention weighed by its gradient"),
        "occlusion": Entry(".occlusion:Occlusion", "The effect of deleting each edge or node"),
        "shapley": Entry(".shapley:Shapley", "Shapley values of edges or nodes"),
        "subgraphx": Entry(".subgraphx:SubgraphX", "Tree search for the best connected subgraph"),
        "zorro": Entry(".zorro:Zorro", "Greedy choice of nodes and features against noise"),
        "pgm_explainer": Entry(".pgm_explainer:PGMExplainer", "Dependence on perturbed nodes"),
        "kedge": Entry(".kedge:KEdge", "The learned edge gates of a gated model"),
        "knode": Entry(".kedge:KNode", "The learned node gates of a gated model"),
        "pool_attention": Entry(".pool_attention:PoolAttention", "Weights of attention pooling"),
        "page": Entry(".page:PAGE", "Prototypes of each class of graphs"),
    },
)
