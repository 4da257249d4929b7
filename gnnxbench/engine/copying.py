"""A private copy of the user's model, which shares nothing that a forward pass could change."""

import copy
import random
from collections import OrderedDict
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.explain.algorithm.utils import clear_masks
from torch_geometric.inspector import Inspector
from torch_geometric.nn import MessagePassing

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.nesting import leaves

HALF = (torch.float16, torch.bfloat16)


def private_copy(model: nn.Module) -> nn.Module:
    """Frozen, in evaluation mode, in at least float32, and with PyG's caches and masks off."""
    model = getattr(model, "_orig_mod", model)  # as it was before `torch.compile`
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise Unsupported("TorchScript hides the model's layers; pass the module before scripting")
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError(
            "the model has lazy parameters that were never initialised; train it first"
        )
    state = random.getstate()  # copying PyG's Sequential draws from it
    try:
        private = _deep_copy(model)
    except Exception as error:
        raise InputError(
            f"the model cannot be copied ({error}); remove the attribute that holds that object"
        ) from error
    finally:
        random.setstate(state)
    private.eval()
    private.requires_grad_(False)
    if any(parameter.dtype in HALF for parameter in private.parameters()):
        private.float()
    clear_masks(private)
    for module in private.modules():
        if isinstance(module, MessagePassing) and getattr(module, "cached", False):
            vars(module).update({key: None for key in vars(module) if key.startswith("_cached")})
            module.cached = False
    return private


def _deep_copy(model: nn.Module) -> nn.Module:
    attributes = [value for module in model.modules() for value in vars(module).values()]
    held = leaves(attributes)
    held += [value for each in held if isinstance(each, Data) for value in each.to_dict().values()]
    # Tensors that a forward pass left on the model cannot be copied with their autograd graph.
    memo: dict[int, Any] = {
        id(each): each.detach() for each in held if isinstance(each, Tensor) and each.grad_fn
    }
    # Most of a module is empty tables of hooks, and PyG's record of its own signatures.
    memo |= {id(e): type(e)() for e in attributes if type(e) in (dict, OrderedDict, set) and not e}
    memo |= {id(each): each for each in attributes if type(each) is Inspector}
    # `deepcopy` shares functions, so a lambda that uses `self` would run the user's own layers.
    parts, cells = {id(module) for module in model.modules()}, []
    for function in held:
        if isinstance(function, FunctionType) and function.__closure__:
            closure = tuple(
                CellType(cell.cell_contents) if id(cell.cell_contents) in parts else cell
                for cell in function.__closure__
            )
            cells += [cell for cell in closure if id(cell.cell_contents) in parts]
            twin = FunctionType(
                function.__code__, function.__globals__, None, function.__defaults__, closure
            )
            twin.__kwdefaults__ = function.__kwdefaults__
            memo[id(function)] = twin
    private = copy.deepcopy(model, memo)
    for cell in cells:
        cell.cell_contents = memo[id(cell.cell_contents)]
    return private
