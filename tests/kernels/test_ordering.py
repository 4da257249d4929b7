import math

import pytest
import torch

from gnnx_kernels import ordering

COUNTS = [0, 1, 255, 256, 257, 5000]


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("bound", [1, 7, 2**20, 2**50, 2**62])
def test_sort_is_torchs_stable_one(count, bound):
    keys = torch.randint(bound, (count,), generator=torch.Generator().manual_seed(count))
    keys[::3] = bound - 1
    before = keys.clone()
    assert all(map(torch.equal, ordering.sort(keys, bound), keys.sort(stable=True)))
    assert torch.equal(keys, before)


@pytest.mark.parametrize("count", COUNTS)
def test_order_sorts_signed_keys(count):
    keys = torch.randint(-(2**62), 2**62, (count,), generator=torch.Generator().manual_seed(0))
    assert keys[ordering.order(keys)].tolist() == sorted(keys.tolist())


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_falling_is_pythons_sort(count, dtype):
    generator = torch.Generator().manual_seed(count)
    special = [0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan, 1e-45, -1e-45, 3e38, -3e38]
    values = torch.cat([torch.tensor(special), torch.randn(30, generator=generator)]).to(dtype)
    scores = values[torch.randint(len(values), (count,), generator=generator)]
    group = torch.randint(5, (count,), generator=generator)
    keys = [
        (g, not math.isnan(s), 0 if math.isnan(s) else -s)
        for g, s in zip(group.tolist(), scores.tolist(), strict=True)
    ]
    assert ordering.falling(scores, group, 5).tolist() == sorted(range(count), key=keys.__getitem__)
