from unittest.mock import Mock

import pytest
import torch
from torch.nn import functional as F

from gnnx_kernels import linear as module
from gnnx_kernels.linear import linear

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("biased", [True, False])
@pytest.mark.parametrize(
    ("rows", "dtype", "large"),
    [
        ((0,), torch.float32, False),
        ((3,), torch.float32, False),
        ((500,), torch.float32, True),
        ((63, 7), torch.float32, True),
        ((500,), torch.float64, False),
    ],
)
def test_equals_torch(path, monkeypatch, rows, dtype, large, biased):
    onednn = Mock(wraps=module._onednn)
    monkeypatch.setattr(module, "_onednn", onednn)
    weight = path.normal(301, 63, dtype=dtype).t() / 17
    bias = path.normal(126, dtype=dtype)[::2] if biased else None
    path.check(
        lambda x: linear(x, weight, bias),
        lambda x: x @ weight.double().t() + (bias.double() if biased else 0),
        path.normal(*rows, 602, dtype=dtype)[..., ::2],
    )
    fast = large and path.name == "cpu" and torch.backends.mkldnn.is_available()
    assert onednn.call_count == (3 if fast else 0)


def test_weights_that_are_not_frozen_get_their_gradient(path):
    x, weight = path.normal(500, 300), path.normal(200, 300).requires_grad_()
    found, wanted = (torch.autograd.grad(f(x, weight).sum(), weight) for f in (linear, F.linear))
    torch.testing.assert_close(found, wanted)


def large():
    generator = torch.Generator().manual_seed(0)
    return torch.randn(600, 128, generator=generator), torch.randn(128, 128, generator=generator)


def test_autocast_is_honoured():
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(linear(*large()), F.linear(*large()))


def test_second_derivatives_and_transforms_equal_torchs():
    def derivatives(multiply):
        x, weight = large()
        energy = multiply(x.requires_grad_(), weight / 20).tanh().sum()
        (force,) = torch.autograd.grad(energy, x, create_graph=True)
        inner = torch.func.grad(lambda rows: multiply(rows, weight / 20).tanh().sum())(x.detach())
        return inner, *torch.autograd.grad(force.square().sum(), x)

    torch.testing.assert_close(derivatives(linear), derivatives(F.linear), rtol=1e-4, atol=1e-4)
