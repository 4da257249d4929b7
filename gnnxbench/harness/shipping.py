"""Jobs as bytes for another process. These pickles pass through pipes and sockets, never a disk."""

import sys
from contextlib import ExitStack
from io import BytesIO
from typing import Any

import cloudpickle
import torch

from gnnxbench.core.errors import InputError
from gnnxbench.core.references import FILE_PREFIX
from gnnxbench.harness.code import is_users
from gnnxbench.harness.jobs import Job
from gnnxbench.harness.process import Request


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # torch would send the whole storage with each view of it, such as each graph of a dataset.
        if type(value) is torch.Tensor and not value.requires_grad and not vars(value):
            try:
                return torch.tensor, (value.numpy(force=True),)
            except TypeError:  # sparse, or of a type that NumPy lacks
                pass
        return super().reducer_override(value)


def wrap(value: Any, remote: bool) -> bytes:
    """Users' code that the worker could not import goes along."""
    along = [
        module
        for name, module in sys.modules.copy().items()
        if name.startswith(FILE_PREFIX)
        or (remote and getattr(module, "__name__", None) == name and is_users(module))
    ]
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
    return Request(wrap(job.call, remote), keys, timeout if job.limited else None, path)
