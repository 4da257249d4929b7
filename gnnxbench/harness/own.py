"""What users pass for each axis of a plan, as the class of that axis and a name for its rows."""

import ast
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import pandas as pd
import torch
from pydantic import TypeAdapter, ValidationError
from torch import nn
from torch_geometric.data import Data, HeteroData

from gnnxbench.core.errors import InputError
from gnnxbench.core.references import blaming
from gnnxbench.core.registry import Registry
from gnnxbench.core.specs import Options, spell, unknown
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.own import Given, as_source, from_frames
from gnnxbench.engine.copying import private_copy
from gnnxbench.engine.head import Head
from gnnxbench.engine.lending import seeded
from gnnxbench.explainers import EXPLAINERS, outside
from gnnxbench.explainers.base import Explainer
from gnnxbench.metrics import METRICS, given
from gnnxbench.metrics.base import Metric
from gnnxbench.models import MODELS
from gnnxbench.models.base import Architecture

_SCALARS = (bool, int, float, str)


@dataclass(frozen=True, kw_only=True, eq=False)
class OwnModel(Options):
    """A user's trained model: a copy, so that nothing a run does can reach theirs."""

    module: nn.Module
    head: Head

    @property
    def recorded(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self.head).items() if value is not None}

    def reading(self, head: Head) -> "OwnModel":
        """With `head` for what its own spec leaves open."""
        return replace(self, head=replace(head, **self.recorded))


def is_one_dataset(value: Any) -> bool:
    """Whether something that can be iterated is one dataset, and no list of them."""
    if isinstance(value, Mapping):
        return isinstance(value.get("edges"), pd.DataFrame)
    if isinstance(value, list | tuple):
        return any(all(isinstance(one, kind) for one in value) for kind in (Data, pd.DataFrame))
    return isinstance(value, Data | HeteroData | torch.utils.data.Dataset | pd.DataFrame)


def _dataset(found: Any, options: Mapping[str, str]) -> Any:
    if isinstance(found, nn.Module):
        raise InputError(
            f"{type(found).__name__} is a model, where the data belongs: datasets first"
        )
    if not is_one_dataset(found) and callable(found):
        found, options = _call(found, options), {}
    _refuse_options(options)
    if isinstance(found, Dataset):
        return Given("data", found)
    if not is_one_dataset(found):
        return found
    if isinstance(found, Mapping):
        return from_frames(**found)
    frames = [found] if isinstance(found, pd.DataFrame) else found
    if isinstance(frames, list | tuple) and frames and isinstance(frames[0], pd.DataFrame):
        return from_frames(*frames)
    return as_source(found)


def _model(found: Any, options: Mapping[str, str]) -> Any:
    of_head = {key: value for key, value in options.items() if key in vars(Head())}
    options = {key: value for key, value in options.items() if key not in of_head}
    if isinstance(found, type) and issubclass(found, nn.Module):
        raise InputError(
            f"{found.__name__} is a class, which has no trained weights. Name the trained model, "
            "or a function that returns it"
        )
    if not isinstance(found, nn.Module | Data) and callable(found):
        found, options = _call(found, options), {}
        if not isinstance(found, nn.Module | Architecture):
            raise InputError(
                f"the function must return the model with its weights loaded, not "
                f"{type(found).__name__}"
            )
    _refuse_options(options)
    if not isinstance(found, nn.Module):
        return found
    return OwnModel(module=private_copy(found).cpu(), head=Head.configure(of_head))


def _method(adopt: Callable[[Any], Any], found: Any, options: Mapping[str, str]) -> Any:
    if isinstance(found, type):
        with seeded(0, "making"):  # weights that it draws would keep its cells from resuming
            found = _call(found, options)
    elif options and callable(found) and not isinstance(found, nn.Module):
        found = partial(found, **_arguments(found, options))
    else:
        _refuse_options(options)
    return adopt(found)


class Kind(NamedTuple):
    """One axis."""

    registry: Registry[Any]
    classes: tuple[type, ...]
    adopt: Callable[[Any, Mapping[str, str]], Any]

    def take(self, spec: Any) -> Any:
        """The configured object for a spec, or for anything that a user may pass in its place."""
        registry = self.registry
        named = isinstance(spec, str | PurePath)
        found, options = registry.find(str(spec)) if named else (spec, {})
        if isinstance(found, type) and issubclass(found, Options):
            if lacking := sorted(getattr(found, "__abstractmethods__", ())):
                raise InputError(f"{found.__name__} needs the method {' and '.join(lacking)}")
            by_hand = "__init__" in vars(found) and "__dataclass_fields__" not in vars(found)
            with blaming(f"calling {found.__name__}"):
                found = _call(found, options) if by_hand else found.configure(options)
        elif isinstance(found, Options):
            found = type(found).configure(vars(found) | options) if options else found
        else:
            found = self.adopt(found, options)
        if not isinstance(found, self.classes):
            shown = repr(spec) if isinstance(spec, str | int | Options) else type(spec).__name__
            raise InputError(
                f"{shown} is no {registry.kind}. Name one by a spec or a configured object, or "
                f"pass your own. Known: {', '.join(registry)}"
            )
        return found

    def name(self, given: Any, taken: Any) -> str:
        """What rows call `given`, which `take` made into `taken`."""
        if isinstance(given, str):
            return given
        if isinstance(given, type | Options):
            named = taken if isinstance(taken, Options) and type(taken) is given else given
            if isinstance(named, Options) and not hasattr(named, "name"):
                return self.registry.describe(named)
        if isinstance(taken, Source):
            return getattr(taken, "name", "data")
        if isinstance(given, partial):
            return spell(self.name(given.func, None), _scalars(given.keywords))
        if isinstance(taken, OwnModel):
            return type(taken.module).__name__
        name = getattr(taken, "name", None) or getattr(given, "__name__", type(given).__name__)
        return spell(name.strip("<>"), _changed(getattr(taken, "algorithm", given)))


DATASET = Kind(DATASETS, (Source,), _dataset)
MODEL = Kind(MODELS, (Architecture, OwnModel), _model)
EXPLAINER = Kind(EXPLAINERS, (Explainer,), partial(_method, outside.adopt))
METRIC = Kind(METRICS, (Metric,), partial(_method, given.adopt))


def _scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if isinstance(value, _SCALARS)}


def _changed(instance: Any) -> dict[str, Any]:
    """The arguments that the object was made with, as far as it shows them, less the defaults."""
    if inspect.isroutine(instance) or isinstance(instance, type):
        return {}
    held = _scalars(getattr(instance, "__dict__", {}))
    parameters = inspect.signature(type(instance)).parameters
    return {k: held[k] for k, one in parameters.items() if held.get(k, one.default) != one.default}


def _refuse_options(options: Mapping[str, str]) -> None:
    for key in options:
        raise InputError(
            f"the option {key!r} cannot be set on an object that is already made; name its class, "
            "or a function that makes it"
        )


def _call(factory: Callable[..., Any], options: Mapping[str, str]) -> Any:
    arguments = _arguments(factory, options)
    with blaming(f"calling {getattr(factory, '__name__', 'it')}"):
        return factory(**arguments)


def _arguments(function: Callable[..., Any], options: Mapping[str, str]) -> dict[str, Any]:
    if not options:
        return {}
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except NameError:  # an annotation that only a type checker can resolve
        parameters = inspect.signature(function).parameters
    open_ended = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    for key in options:
        if key not in parameters and not open_ended:
            raise unknown(f"{getattr(function, '__name__', '')} option".strip(), key, parameters)
    return {key: _value(key, text, parameters.get(key)) for key, text in options.items()}


def _value(key: str, text: str, parameter: inspect.Parameter | None) -> Any:
    """Of the type that the annotation or the default shows; else a Python literal, or the text."""
    kind: Any = parameter and parameter.annotation
    if parameter and kind is parameter.empty and isinstance(parameter.default, bool | str):
        kind = type(parameter.default)
    if kind in _SCALARS:
        try:
            return TypeAdapter(kind).validate_python(text)
        except ValidationError as error:
            raise InputError(f"{key}={text!r}: {error.errors()[0]['msg']}") from None
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
    return text
