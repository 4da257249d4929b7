"""The tests here run on the GPU if there is one, and else on a fake one."""

import traceback
import warnings
from collections import Counter
from contextlib import contextmanager

import pytest
import torch

from gnnxbench.harness import machine
from tests.cuda.fake import FakeGpu, caller

REAL = torch.cuda.is_available()


class RealGpu:
    @contextmanager
    def counting(self):
        """The waits within, by the line that waited, as torch itself reports them."""
        waits = Counter()
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("always", "called a synchronizing")
            warnings.showwarning = lambda *_: waits.update([caller(traceback.walk_stack(None))])
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield waits
            finally:
                torch.cuda.set_sync_debug_mode("default")


@pytest.fixture
def fake():
    if REAL:
        pytest.skip("there is a real GPU")
    pytest.importorskip("triton")
    from tests.cuda import launches

    device = FakeGpu()
    machine._environment.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        launches.install(patch)
        device.install(patch)
        with device:
            yield device
    machine._environment.cache_clear()


@pytest.fixture
def gpu(request):
    return RealGpu() if REAL else request.getfixturevalue("fake")
