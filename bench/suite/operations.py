"""Each kernel and its PyG counterpart, as two calls that return the same tensors."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch_geometric.nn import SimpleConv
from torch_geometric.utils import softmax, sort_edge_index

from gnnx_kernels import hard
from gnnx_kernels import linear as dense
from gnnx_kernels import perturb as noisy
from gnnx_kernels import propagate as sparse

Call = Callable[[], tuple[Tensor, ...]]
NODES, EDGES, VARIANTS = 5_000, 25_000, 4


def random_edges() -> Tensor:
    return torch.randint(NODES, (2, EDGES), generator=torch.Generator().manual_seed(0))


def propagate(edge_index: Tensor, nodes: int, channels: int) -> tuple[Call, Call]:
    """Masked message passing, with the gradients of the features and the mask."""
    edge_index, adjacency = _sorted(edge_index, nodes)
    x, mask, grad = _normal(edge_index, (nodes, channels), (adjacency.edges,), (nodes, channels))
    conv = SimpleConv()
    return (
        _with_backward(
            partial(sparse.propagate, adjacency), grad[:, None], x[:, None], mask[:, None]
        ),
        _with_backward(lambda x, mask: conv(x, edge_index, mask), grad, x, mask),
    )


def edge_softmax(edge_index: Tensor, nodes: int, channels: int) -> tuple[Call, Call]:
    """Softmax over `channels` heads, with the gradient of the logits."""
    _, adjacency = _sorted(edge_index, nodes)
    logits, grad = _normal(edge_index, *[(adjacency.edges, channels)] * 2)
    return (
        _with_backward(partial(sparse.edge_softmax, adjacency), grad, logits),
        _with_backward(partial(softmax, index=adjacency.receiver, num_nodes=nodes), grad, logits),
    )


def perturb(edge_index: Tensor, nodes: int, channels: int) -> tuple[Call, Call]:
    """The first message pass of perturbed variants, forward only, as fidelity uses it."""
    edge_index, adjacency = _sorted(edge_index, nodes)
    table, weight = _normal(edge_index, (nodes, channels), (adjacency.edges, 1))
    choice = torch.randint(nodes, (nodes, VARIANTS), generator=torch.Generator().manual_seed(0))
    choice, conv = choice.to(edge_index.device), SimpleConv()
    return (
        lambda: noisy.perturb(table, choice, adjacency, weight).unbind(1),
        lambda: tuple(conv(table[rows], edge_index, weight) for rows in choice.t()),
    )


def linear(edge_index: Tensor, nodes: int, channels: int) -> tuple[Call, Call]:
    """A frozen square layer, with the gradient of its input."""
    x, weight, grad = _normal(
        edge_index, (nodes, channels), (channels, channels), (nodes, channels)
    )
    weight /= channels**0.5
    return (
        _with_backward(partial(dense.linear, weight=weight), grad, x),
        _with_backward(partial(torch.nn.functional.linear, weight=weight), grad, x),
    )


OPERATIONS = {f.__name__: f for f in (propagate, edge_softmax, perturb, linear)}


def hard_inputs(name: str, edges: int, device: str = "cpu") -> tuple[Tensor, Tensor, Tensor]:
    """Parameters at which samples fall at 0, inside and at 1, and a gradient for the sample."""
    a, b, grad = torch.rand(3, edges, generator=torch.Generator().manual_seed(0)).to(device)
    a = 3 * a - 1 if hard.LAWS[name].located else 2 * a + 0.3
    return a.requires_grad_(), (2 * b + 0.3).requires_grad_(), grad - 0.5


def hard_step(
    name: str, a: Tensor, b: Tensor, grad: Tensor, u: Tensor | None = None
) -> tuple[Tensor, ...]:
    z, zero, _ = hard.sample(name, a, b, u)
    return with_l0(z, zero if hard.LAWS[name].hard else None, a, b, grad)


def with_l0(
    z: Tensor, zero: Tensor | None, a: Tensor, b: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    """The sample, the expected number of open gates, and the gradients of both in a and b."""
    if zero is None:  # Plain kuma never closes a gate.
        return z, z.new_tensor(z.numel()), *torch.autograd.grad(z, (a, b), grad)
    l0 = z.numel() - zero.sum()
    return z, l0, *torch.autograd.grad((z, l0), (a, b), (grad, None))


def _sorted(edge_index: Tensor, nodes: int) -> tuple[Tensor, sparse.Adjacency]:
    edge_index = sort_edge_index(edge_index, num_nodes=nodes, sort_by_row=False)
    return edge_index, sparse.Adjacency(edge_index[0], edge_index[1], nodes, nodes)


def _normal(beside: Tensor, *shapes: tuple[int, ...]) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(beside.device) for shape in shapes]


def _with_backward(function: Callable[..., Tensor], grad: Tensor, *inputs: Tensor) -> Call:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def call() -> tuple[Tensor, ...]:
        out = function(*leaves)
        return tuple(t.flatten() for t in (out, *torch.autograd.grad(out, leaves, grad)))

    return call
