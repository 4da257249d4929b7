"""The kernels as single torch functions, so that a rule sees one call of each, by its name."""

from torch.overrides import wrap_torch_function

from gnnx_kernels import linear as dense
from gnnx_kernels import propagate as sparse

linear = wrap_torch_function(lambda x, weight, bias=None: (x,))(dense.linear)
propagate = wrap_torch_function(lambda adjacency, x, weight=None: (x,))(sparse.propagate)
edge_softmax = wrap_torch_function(lambda adjacency, logits, keep=None: (logits,))(
    sparse.edge_softmax
)
