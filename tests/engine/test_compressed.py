import pytest
import torch

from gnnxbench.engine import compressed
from gnnxbench.engine.draws import is_symmetric


@pytest.mark.parametrize("block", [1, 100, 2**18])
def test_rows_are_the_same_whatever_was_read_before(monkeypatch, block):
    monkeypatch.setattr(compressed, "_BLOCK", block)
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(400, 33, generator=generator)
    x[torch.rand(x.shape, generator=generator) < 0.93] = 0
    sparse = compressed.Compressed(x)
    for count in [3, 0, 1, *[5] * 40, 900]:
        nodes = torch.randint(len(x), (count,), generator=generator)
        where, values = sparse.entries(nodes)
        row, column = x[nodes].nonzero().T
        assert torch.equal(where.receiver, row)
        assert torch.equal(where.source, column)
        assert torch.equal(values, x[nodes][row, column])


def test_symmetry_is_told_from_cycles():
    ring = torch.arange(6)
    assert not is_symmetric(ring, ring.roll(1))
    assert is_symmetric(torch.cat([ring, ring.roll(1)]), torch.cat([ring.roll(1), ring]))
    assert is_symmetric(ring[:0], ring[:0])
