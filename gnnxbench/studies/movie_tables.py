"""Tables 8, 9, 10 and 12 of Nauen (2021): the published values on the movie reviews."""

from math import nan

# The columns of Table 12. "GAP" is mean pooling, and "GAT" attention pooling.
QUANTITIES = (
    "accuracy",
    "removed",
    "eraser_auprc",
    "comprehensiveness_aopc",
    "sufficiency_aopc",
    "integrated_fidelity",
)
# Table 8 is the first part and Table 9 the last. Only those two have the line for constant scores,
# which the thesis calls "Random".
TABLE_12 = {
    "linear + GAP": {
        "HardBeta": (0.869, 0.768, 0.368, 0.280, 0.199, 0.900),
        "HardCauchy": (0.864, 0.019, 0.353, 0.206, 0.154, 0.897),
        "HardGumbel": (0.879, 0.421, 0.417, 0.167, 0.279, 0.904),
        "HardKuma": (0.884, 0.755, 0.392, 0.287, 0.150, 0.928),
        "HardLaplace": (0.869, 0.076, 0.362, 0.213, 0.169, 0.908),
        "HardWeibull": (0.874, 0.563, 0.402, 0.231, 0.181, 0.873),
        "HardNormal": (0.889, 0.831, 0.403, 0.195, 0.172, 0.936),
        "Kuma": (0.869, 0.000, 0.547, 0.068, 0.250, 0.888),
        "CAM": (0.864, nan, 0.389, 0.394, 0.190, 0.927),
        "GradInput": (0.864, nan, 0.386, 0.377, 0.207, 0.914),
        "Grads": (0.864, nan, 0.396, 0.359, 0.240, 0.907),
        "IG": (0.864, nan, 0.397, 0.394, 0.120, 0.938),
        "SmoothGrad": (0.864, nan, 0.386, 0.313, 0.230, 0.920),
        "Constant": (0.864, nan, 0.547, 0.074, 0.241, 0.852),
    },
    "linear + GAT": {
        "HardBeta": (0.879, 0.897, 0.300, 0.158, 0.222, 0.845),
        "HardCauchy": (0.879, 0.084, 0.359, 0.172, 0.373, 0.782),
        "HardGumbel": (0.894, 0.739, 0.343, 0.175, 0.159, 0.904),
        "HardKuma": (0.889, 0.058, 0.516, 0.113, 0.223, 0.870),
        "HardLaplace": (0.859, 0.173, 0.366, 0.332, 0.208, 0.926),
        "HardWeibull": (0.899, 0.588, 0.378, 0.217, 0.178, 0.923),
        "HardNormal": (0.874, 0.597, 0.389, 0.207, 0.205, 0.888),
        "Kuma": (0.829, 0.000, 0.547, 0.070, 0.259, 0.849),
        "GradCAM": (0.874, nan, 0.419, 0.249, 0.214, 0.839),
        "GradInput": (0.874, nan, 0.417, 0.216, 0.165, 0.873),
        "Grads": (0.874, nan, 0.425, 0.212, 0.182, 0.876),
        "IG": (0.874, nan, 0.414, 0.211, 0.177, 0.873),
        "SmoothGrad": (0.874, nan, 0.418, 0.204, 0.173, 0.866),
    },
    "complex + GAP": {
        "HardBeta": (0.879, 0.739, 0.349, 0.252, 0.163, 0.881),
        "HardCauchy": (0.844, 0.045, 0.363, 0.233, 0.208, 0.863),
        "HardGumbel": (0.874, 0.746, 0.371, 0.331, 0.274, 0.862),
        "HardKuma": (0.864, 0.804, 0.380, 0.232, 0.188, 0.912),
        "HardLaplace": (0.874, 0.032, 0.371, 0.266, 0.183, 0.907),
        "HardWeibull": (0.889, 0.884, 0.346, 0.145, 0.287, 0.764),
        "HardNormal": (0.874, 0.956, 0.337, 0.183, 0.191, 0.855),
        "Kuma": (0.799, 0.000, 0.547, 0.080, 0.235, 0.856),
        "CAM": (0.859, nan, 0.365, 0.276, 0.218, 0.909),
        "GradInput": (0.859, nan, 0.346, 0.213, 0.319, 0.870),
        "Grads": (0.859, nan, 0.350, 0.198, 0.349, 0.859),
        "IG": (0.859, nan, 0.341, 0.145, 0.301, 0.911),
        "SmoothGrad": (0.859, nan, 0.344, 0.159, 0.342, 0.880),
    },
    "complex + GAT": {
        "HardBeta": (0.859, 0.373, 0.389, 0.150, 0.199, 0.887),
        "HardCauchy": (0.889, 0.020, 0.374, 0.251, 0.224, 0.875),
        "HardGumbel": (0.864, 0.790, 0.350, 0.194, 0.159, 0.912),
        "HardKuma": (0.844, 0.566, 0.362, 0.202, 0.184, 0.884),
        "HardLaplace": (0.854, 0.070, 0.368, 0.241, 0.300, 0.901),
        "HardWeibull": (0.859, 0.858, 0.325, 0.296, 0.312, 0.889),
        "HardNormal": (0.864, 0.613, 0.369, 0.263, 0.243, 0.875),
        "Kuma": (0.854, 0.000, 0.547, 0.123, 0.292, 0.774),
        "GradCAM": (0.864, nan, 0.362, 0.163, 0.293, 0.857),
        "GradInput": (0.864, nan, 0.358, 0.179, 0.226, 0.924),
        "Grads": (0.864, nan, 0.365, 0.167, 0.258, 0.923),
        "IG": (0.864, nan, 0.346, 0.143, 0.278, 0.926),
        "SmoothGrad": (0.864, nan, 0.358, 0.162, 0.229, 0.927),
        "Constant": (0.864, nan, 0.547, 0.067, 0.251, 0.855),
    },
}
TABLE_10 = {
    ("eraser_auprc", "comprehensiveness_aopc"): -0.333,
    ("eraser_auprc", "sufficiency_aopc"): -0.064,
    ("eraser_auprc", "integrated_fidelity"): -0.209,
    ("comprehensiveness_aopc", "sufficiency_aopc"): -0.344,
    ("comprehensiveness_aopc", "integrated_fidelity"): 0.564,  # its mirror image says 0.554
    ("sufficiency_aopc", "integrated_fidelity"): -0.438,
}
# The correlation of a twin's accuracy with its share of edges removed, from Section 4.3.
ACCURACY_AND_REMOVED = {"linear": 0.56, "complex": 0.11}
