"""The checks here can fail: planted faults raise as on CUDA, and planted waits are counted."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from gnnx_kernels.propagate import Adjacency, propagate
from gnnxbench.engine import Probe, graph
from tests.cuda import cases
from tests.cuda.fake import WrongDevice


def edges(device):
    ends = torch.arange(3, device=device)
    return Adjacency(ends, ends, 3, 3)


class Stray(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: grad * torch.ones(3))


FAULTS = {
    "sum": lambda x: x + torch.ones(3),
    "literal": lambda x: x * torch.tensor([1.0, 2.0, 3.0]),
    "from_numpy": lambda x: x * torch.from_numpy(np.ones(3)),
    "view_of_a_result": lambda x: torch.cat([x.exp()[1:], torch.ones(1)]),
    "deep_copy": lambda x: deepcopy(x) + torch.ones(3),
    "module": lambda x: torch.nn.Linear(3, 1)(x),
    "scalar_written": lambda x: torch.zeros(()).add_(x.sum()),
    "index_select": lambda x: x.index_select(0, torch.arange(2)),
    "host_indexed": lambda x: torch.ones(3)[x.long()],
    "values_put": lambda x: x.index_put((x.long(),), torch.ones(3)),
    "numpy": lambda x: x.numpy(),
    "array": lambda x: np.asarray(x),
    "generator": lambda x: x.normal_(generator=torch.Generator()),
    "integer_product": lambda x: x.long()[None] @ x.long()[:, None],
    "onednn": lambda x: torch.ops.mkldnn._linear_pointwise(x[None], x[None], None, "none", [], ""),
    "backward": lambda x: Stray.apply(x.requires_grad_()).sum().backward(),
    "inference_mode": torch.inference_mode()(lambda x: torch.hstack([x, torch.ones(1)])),
    "kernel": lambda x: propagate(edges("cpu"), x[:, None, None]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_raises(gpu, fault):
    """On a real GPU, this holds the fake's rules to CUDA's."""
    with pytest.raises((WrongDevice, RuntimeError, TypeError, ValueError)):
        FAULTS[fault](torch.ones(3, device="cuda"))


WAITS = {
    "item": lambda x: x.sum().item(),
    "truth": lambda x: bool(x.any()),
    "tolist": lambda x: x.tolist(),
    "cpu": lambda x: x.cpu(),
    "copy": lambda x: torch.empty(3).copy_(x),
    "upload": lambda x: x.new_tensor([1.0]),
    "list_index": lambda x: x[[0, 1]],
    "slice_end": lambda x: x[: x.long().sum()],
    "nonzero": lambda x: x.nonzero(),
    "where": lambda x: torch.where(x > 0),
    "unique": lambda x: x.unique(),
    "mask": lambda x: x[x > 0],
    "bincount": lambda x: x.long().bincount(),
    "repeat_interleave": lambda x: x.repeat_interleave(x.long()),
    "equal": lambda x: torch.equal(x, x + 1),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_is_counted(gpu, wait):
    x = torch.ones(3, device="cuda")
    with gpu.counting() as waits:
        WAITS[wait](x)
    assert waits


def test_ordinary_work_neither_raises_nor_waits(gpu):
    x = torch.ones(3, device="cuda", requires_grad=True)
    with gpu.counting() as waits:
        y = (x * torch.tensor(2.0)).where(x > 0, 0.0).repeat_interleave(2)
        y = y[torch.arange(4, device=x.device)].repeat(2).sort().values
        y.sum().backward()
    assert not waits
    assert x.grad.is_cuda
    assert x.grad.tolist() == [8, 8, 0]


def test_the_device_draws_other_numbers(gpu):
    with torch.random.fork_rng([0]):
        torch.manual_seed(0)
        before = torch.get_rng_state()
        drawn = torch.rand(3, device="cuda")
        assert torch.equal(torch.get_rng_state(), before)
        assert drawn.tolist() != torch.rand(3).tolist()


def test_a_fault_planted_in_the_engine_is_found(fake, monkeypatch):
    _, bound = cases.on_both(*cases.task("node"))
    monkeypatch.setattr(Probe, "numbers", lambda self, run: torch.arange(run.start, run.stop))
    with pytest.raises(WrongDevice, match="two devices"):
        bound.explain("integrated_gradients", [0])


def test_a_fallback_does_not_hide_a_fault(fake, monkeypatch):
    monkeypatch.setattr(graph, "offsets", lambda n: torch.cat([torch.zeros(1), n.cumsum(0)]).long())
    with pytest.raises(WrongDevice, match="two devices"):
        cases.on_both(*cases.task("node"))


def test_a_wait_planted_in_a_loop_is_found(gpu, monkeypatch):
    _, bound = cases.on_both(*cases.task("node"))
    result = Probe._result
    monkeypatch.setattr(Probe, "_result", lambda p, out: result(p, out + 0 * out.sum().item()))
    added = cases.added_waits(gpu, lambda n: bound.explain(f"gnnexplainer:epochs={n}", [0]))
    assert added.total() == cases.LONG - cases.SHORT
