"""A GPU that is not there: tensors hold real values on the CPU, but say that they are on CUDA.

torch's own fake tensors have no values, so they cannot run `nonzero` or `unique`, nor give scores
to compare. Here a mark on a tensor's storage says where it is. Operations pass the mark on, raise
where CUDA would, and note each time that the host would wait for the device.
"""

import traceback
import weakref
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from pathlib import Path

import torch

# torch imports these on first use, and they must not see the patches.
import torch._decomp.decompositions_for_jvp
import torch._dynamo
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from gnnxbench.engine.nesting import leaves

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
# What torch's C++ makes "beside" a tensor: the real device, which it goes by, is always the CPU.
EITHER = "either"

_LIKE = ["empty", "full", "ones", "rand", "randint", "randn", "zeros"]
_FACTORIES = [*_LIKE, "arange", "eye", "linspace", "randperm", "tril_indices", "triu_indices"]
# The host needs their result, or its size.
_WAITING = {
    *("_local_scalar_dense", "equal", "allclose", "is_nonzero", "nonzero", "masked_select"),
    *(
        "_unique",
        "_unique2",
        "unique_dim",
        "unique_consecutive",
        "bincount",
        "_linalg_check_errors",
    ),
}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_TAKE_HOST_SCALARS = {"fill", "fill_", "masked_fill", "masked_fill_", "index_fill", "index_fill_"}
_FLOAT_ONLY = {"mm", "bmm", "mv", "dot", "addmm", "addmv", "baddbmm"}
_SOURCES = tuple(str(Path(__file__).parents[2] / part) for part in ("gnnxbench", "kernels"))


class WrongDevice(BaseException):
    """No Exception, so that code which falls back on an error cannot swallow it."""


def _storage(tensor):
    tensor = torch.func.debug_unwrap(tensor)  # within `jvp`, a tensor has no storage of its own
    if tensor.layout == torch.strided:
        return tensor.untyped_storage()
    with _disable_current_modes(), torch.no_grad():
        return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()


def place(tensor):
    return getattr(_storage(tensor), "place", CPU)


def _parsed(device):
    return CUDA if torch.device(device if type(device) is not int else CUDA).type == "cuda" else CPU


def caller(frames):
    """The product's innermost line."""
    for frame, line in frames:
        if frame.f_code.co_filename.startswith(_SOURCES):
            return f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{line}"
    return "outside"


@cache
def _composite(func):
    return func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)


def _grouped(*args, group=torch._C._group_tensors_by_device_and_dtype):
    """Optimisers and gradient clipping read the device from these keys."""
    groups = group(*args).items()
    return {(found[0][0][0].device, dtype): found for (_, dtype), found in groups}


# Generators by address, since an operation gets another Python object for the same one.
_ON_DEVICE = weakref.WeakValueDictionary()


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        if _parsed(device) is CUDA:
            _ON_DEVICE[self._cdata] = self


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, gpu, target):
        ctx.back = gpu, place(tensor)
        gpu.wait()  # a blocking copy waits in either direction
        with gpu.making(target):
            return tensor.clone()

    @staticmethod
    def backward(ctx, grad):
        return _Move.apply(grad, *ctx.back), None, None


class FakeGpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()
        self.allocated = self.peak = 0
        self.generator = torch.Generator().manual_seed(1)
        self._target = None

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled, and the guard would double the time

    def wait(self):
        self.waits[caller(traceback.walk_stack(None))] += 1

    @contextmanager
    def counting(self):
        """The waits within, by the line that waited."""
        self.waits = Counter()
        yield self.waits
        self.waits = Counter()

    @contextmanager
    def making(self, target):
        before, self._target = self._target, target
        try:
            yield
        finally:
            self._target = before

    def mark(self, tensor, target):
        storage = _storage(tensor)
        if target is CUDA and place(tensor) is not CUDA:
            self._allocate(storage.nbytes())
            weakref.finalize(storage, self._allocate, -storage.nbytes())
        storage.place = target
        return tensor

    def _allocate(self, size):
        self.allocated += size
        self.peak = max(self.peak, self.allocated)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func._opname
        if torch.is_inference_mode_enabled() and _composite(func):  # autograd would have split it
            with self:
                return func.decompose(*args, **kwargs)
        given = [each for each in leaves((args, kwargs)) if isinstance(each, Tensor)]
        places = {place(each) for each in given}
        if name == "copy_":
            if places == {CPU, CUDA}:
                self.wait()
            target = place(args[1] if place(args[0]) is EITHER else args[0])
        elif self._target is None and CUDA in places:
            self._check(func, args, kwargs, given)
            target = CUDA
        else:
            target = self._target or (CPU if CPU in places else EITHER)
        if target is CUDA and torch.Tag.nondeterministic_seeded in func.tags:
            result = self._draw(func, args, kwargs)
        else:
            result = func(*args, **kwargs)
        if name != "set_":
            for each in leaves([result]):
                if isinstance(each, Tensor):
                    self.mark(each, target)
        return result

    def _check(self, func, args, kwargs, given):
        name = func._opname
        if func.namespace == "mkldnn" or (name in _FLOAT_ONLY and not given[0].is_floating_point()):
            raise WrongDevice(f"{func} is not implemented for {given[0].dtype} on CUDA")
        host = [each for each in given if place(each) is CPU]
        if name in _INDEXING and place(args[0]) is not CPU:
            indices = [each for each in args[1] if each is not None]
            values = args[2:3]
            fills = len(indices) == 1 and any(place(v) is not CUDA and not v.dim() for v in values)
            if any(place(i) is CPU or (i.dtype == torch.bool and not fills) for i in indices):
                self.wait()
            host = [each for each in values if place(each) is CPU and each.dim()]
        elif torch.Tag.pointwise in func.tags or name in _TAKE_HOST_SCALARS or "foreach" in name:
            written = args[0] if name.endswith("_") else kwargs.get("out")
            host = [each for each in host if each.dim() or each is written]
        if host:
            raise WrongDevice(f"{func} got tensors on two devices, cuda:0 and cpu")
        if name in _WAITING or (name == "repeat_interleave" and not kwargs.get("output_size")):
            self.wait()

    def manual_seed(self, seed):
        self.generator.manual_seed(seed ^ 1)  # CUDA's generator is of another kind

    def _draw(self, func, args, kwargs):
        """The device has random numbers of its own."""
        generator = kwargs.get("generator")
        if generator is not None and generator._cdata not in _ON_DEVICE:
            raise WrongDevice(f"{func} on CUDA got a generator of the CPU")
        host = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            return func(*args, **kwargs)
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(host)

    def move(self, tensor, target):
        if place(tensor) is EITHER:
            self.mark(tensor, target)
        return tensor if place(tensor) is target else _Move.apply(tensor, self, target)

    def install(self, patch):
        """Patch what takes or tells a device, through pytest's `patch`."""
        for name in _FACTORIES:
            patch.setattr(torch, name, self._factory(getattr(torch, name), like=False))
        likes = [(torch, f"{name}_like") for name in _LIKE]
        likes += [(Tensor, f"new_{name}") for name in ("empty", "full", "ones", "zeros")]
        for owner, name in likes:
            patch.setattr(owner, name, self._factory(getattr(owner, name), like=True))
        for owner, name in ((torch, "tensor"), (torch, "as_tensor"), (Tensor, "new_tensor")):
            patch.setattr(owner, name, self._from_data(getattr(owner, name)))
        for name in ("sparse_coo_tensor", "sparse_csr_tensor"):
            patch.setattr(torch, name, self._factory(getattr(torch, name), like=True))
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", _grouped)
        for name, value in self._tensor_attributes().items():
            patch.setattr(Tensor, name, value, raising=False)
        for name, value in self._cuda_attributes().items():
            patch.setattr(torch.cuda, name, value)

    def _target_of(self, device, like):
        if device is not None:
            return _parsed(device)
        return place(like) if isinstance(like, Tensor) else CPU

    def _factory(self, real, like):
        @wraps(real)
        def make(*args, **kwargs):
            device = kwargs.get("device")
            if not isinstance(device, str | torch.device | None) or str(device) == "meta":
                return real(*args, **kwargs)  # a traced value, or no memory at all
            kwargs.pop("device", None)
            beside = args[0] if like and args else kwargs.get("out")
            with self.making(self._target_of(device, beside)):
                return real(*args, **kwargs)

        return make

    def _from_data(self, real):
        @wraps(real)
        def make(*args, device=None, requires_grad=False, **kwargs):
            made = self.move(real(*args, **kwargs), self._target_of(device, args[0]))
            return made.requires_grad_() if requires_grad else made

        return make

    def _tensor_attributes(self):
        to, numpy, tolist, deepcopy = Tensor.to, Tensor.numpy, Tensor.tolist, Tensor.__deepcopy__

        def moved(tensor, *args, copy=False, **kwargs):
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            like = args[0] if args and isinstance(args[0], Tensor) else None
            target = self._target_of(device, tensor) if like is None else place(like)
            return self.move(to(tensor, dtype or tensor.dtype, copy=copy), target)

        def as_numpy(tensor, force=False):
            if place(tensor) is CUDA and not force:
                raise WrongDevice("can't convert a cuda:0 tensor to numpy")
            return numpy(self.move(tensor, CPU), force=force)

        def copied(tensor, memo):
            with self.making(place(tensor)):
                return self.mark(deepcopy(tensor, memo), place(tensor))

        return {
            "device": property(lambda t: CPU if place(t) is CPU else CUDA),
            "is_cpu": property(lambda t: place(t) is CPU),
            "is_cuda": property(lambda t: place(t) is not CPU),
            "to": moved,
            "type_as": moved,
            "cpu": lambda t: self.move(t, CPU),
            "cuda": lambda t, device=None, non_blocking=False: self.move(t, CUDA),
            "numpy": as_numpy,
            "tolist": lambda t: tolist(self.move(t, CPU)),
            "__deepcopy__": copied,
        }

    def _cuda_attributes(self):
        return {
            "is_available": lambda: True,
            "is_initialized": lambda: True,
            "is_current_stream_capturing": lambda: False,
            "device_count": lambda: 1,
            "get_device_name": lambda device=None: "fake",
            "device": lambda device: nullcontext(),
            "device_of": lambda tensor: nullcontext(),
            "synchronize": lambda device=None: self.wait(),
            "empty_cache": lambda: None,
            "memory_allocated": lambda: self.allocated,
            "max_memory_allocated": lambda: self.peak,
            "reset_peak_memory_stats": lambda: setattr(self, "peak", self.allocated),
            "default_generators": (self,),
            "manual_seed": self.manual_seed,
            "manual_seed_all": self.manual_seed,
            "get_rng_state": lambda device=None: self.generator.get_state(),
            "set_rng_state": lambda state, device=None: self.generator.set_state(state),
        }
