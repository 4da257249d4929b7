"""Jobs as bytes for another process. These pickles pass through pipes and sockets, never a disk."""

import marshal
import sys
from contextlib import ExitStack
from io import BytesIO
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import torch
from torch_geometric.inspector import Inspector
from torch_geometric.nn import Sequential

from gnnxbench.core.errors import InputError
from gnnxbench.core.references import FILE_PREFIX
from gnnxbench.harness.code import installed, is_users
from gnnxbench.harness.jobs import Job
from gnnxbench.harness.process import Request

_GENERATED = "torch_geometric.nn.sequential_"  # the `forward` of each Sequential


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # torch would send the whole storage with each view of it, such as each graph of a dataset.
        if type(value) is torch.Tensor and not value.requires_grad and not vars(value):
            try:
                return torch.tensor, (value.numpy(force=True),)
            except TypeError:  # sparse, or of a type that NumPy lacks
                pass
        if isinstance(value, CodeType):  # cloudpickle drops its file's name, which a failure needs
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, Sequential):
            # PyG imports the file that built it again, which would run the user's script.
            state = vars(value) | {"_caller_module": "torch_geometric.typing"}
            return object.__new__, (type(value),), state
        if isinstance(value, Inspector):
            return _inspector, (value._modules,), vars(value)
        return super().reducer_override(value)


def _inspector(modules: list[str]) -> Inspector:
    """PyG looks up the module of each layer, which a layer that came by value does not have."""
    for name in modules:
        sys.modules.setdefault(name, ModuleType(name))
    return object.__new__(Inspector)


def _goes(name: str, module: Any, remote: bool) -> bool:
    """Users' files go along as they are in memory. A worker on this machine imports packages."""
    if name.startswith((FILE_PREFIX, _GENERATED)):
        return True
    if ("." in name and not remote) or type(module) is not ModuleType or module.__name__ != name:
        return False
    written = str(vars(module).get("__file__")).endswith(".py")
    return written and (remote or "__path__" not in vars(module)) and is_users(module)


def wrap(value: Any, remote: bool) -> bytes:
    along = [module for name, module in sys.modules.copy().items() if _goes(name, module, remote)]
    buffer, before = BytesIO(), cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as undo:
        for module in along:
            if module.__name__ not in before:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(buffer).dump(value)
        except Exception as error:
            raise InputError(
                f"it cannot be sent to a worker process ({error}). Create that object inside the "
                "function that uses it, or run with --jobs 0 and no timeout"
            ) from error
    return buffer.getvalue()


def request(job: Job, timeout: float | None, remote: bool) -> Request:
    keys = [parcel.key for parcel in job.parcels]
    path = [] if remote else list(map(str, sys.path))
    limit, code = timeout if job.limited else None, installed() if remote else None
    return Request(wrap(job.call, remote), keys, limit, path, torch.get_num_threads(), code)
