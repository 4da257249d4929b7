"""The Triton backend on the fake GPU.

Its Python runs as it is, up to each launch, whose arguments must be on the device. The values then
come from the CPU backend, since Triton's interpreter is too slow for whole registries.
"""

from functools import partial
from types import SimpleNamespace
from weakref import WeakKeyDictionary

import triton
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from gnnx_kernels import backend
from gnnx_kernels.propagate import Adjacency
from tests.cuda.fake import CPU, WrongDevice, place

_PRIMITIVES = {
    "propagate": ("cpu", ["aggregate", "dot", "shares", "centre"]),
    "perturb": ("cpu", ["aggregate"]),
    "hard": ("reference", ["run"]),
}
_ON_HOST = WeakKeyDictionary()


def _launch(kernel, *args, **options):
    if any(isinstance(each, Tensor) and place(each) is CPU for each in args):
        raise WrongDevice(f"{kernel.__name__} got a pointer to the host")


def _copy(value):
    if isinstance(value, Adjacency):
        if value not in _ON_HOST:
            ends = _copy(value.source), _copy(value.receiver)
            _ON_HOST[value] = Adjacency(*ends, value.senders, value.receivers)
            _ON_HOST[value].order = _copy(value.order)
        return _ON_HOST[value]
    return value.detach().clone() if isinstance(value, Tensor) else value


def _both(ours, stand_in, *args):
    out = ours(*args)
    with _disable_current_modes():
        values = stand_in(*map(_copy, args))
        pairs = zip(out, values, strict=True) if isinstance(out, list) else [(out, values)]
        for each, value in pairs:
            each.copy_(value)
    return out


def install(patch):
    load, paths = backend.load, {}
    for operation, (other, names) in _PRIMITIVES.items():
        ours, stand_in = vars(load(operation, "triton")), vars(load(operation, other))
        calls = {name: partial(_both, ours[name], stand_in[name]) for name in names}
        paths[operation, "triton"] = SimpleNamespace(**calls)
    patch.setattr(backend, "load", lambda *which: paths.get(which) or load(*which))
    patch.setattr(triton.JITFunction, "run", _launch)
