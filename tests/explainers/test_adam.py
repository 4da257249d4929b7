import pytest
import torch

from gnnxbench.explainers.adam import Adam


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_steps_are_torchs(dtype):
    start, *grads = torch.randn(21, 63, 5, generator=torch.Generator().manual_seed(0), dtype=dtype)
    ours, theirs = Adam(start.clone(), 0.05), torch.optim.Adam([start], 0.05, foreach=False)
    for start.grad in grads:
        theirs.step()
        ours.step(start.grad.T.contiguous().T)
    torch.testing.assert_close(ours.values, start)
