"""Specs, `name` or `name:key=value,key=value`, and the option classes that they configure."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from functools import cache
from types import GenericAlias
from typing import Any, Self, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from gnnxbench.core.errors import InputError


def parse(spec: str) -> tuple[str, dict[str, str]]:
    """Split a spec into its name and its options, which stay text."""
    name, _, rest = spec.partition(":")
    if "," in name:
        raise InputError(
            f"{spec!r}: options follow a colon, as in name:key=value, and each name is a spec of "
            "its own"
        )
    options: dict[str, str] = {}
    for pair in filter(str.strip, rest.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals and value):
            raise InputError(f"{spec!r}: write each option as key=value, not {pair.strip()!r}")
        if key in options:
            raise InputError(f"{spec!r} sets {key!r} twice")
        options[key] = value
    return name.strip(), options


def spell(name: str, options: Mapping[str, Any]) -> str:
    """The spec with that name and those options."""
    pairs = [
        f"{key}={str(value).lower() if isinstance(value, bool) else value}"
        for key, value in options.items()
    ]
    return f"{name}:{','.join(pairs)}" if pairs else name


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with its near matches."""
    names = list(known)
    folded = {known.casefold(): known for known in names}
    near = [folded[match] for match in get_close_matches(name.casefold(), folded)]
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    return InputError(f"unknown {what} {name!r}.{hint} Known: {', '.join(names) or 'none'}")


@cache
def _adapters(cls: type) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(cls, include_extras=True)
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    # In a tuple, since pydantic refuses a config for a type that is itself a dataclass.
    held: dict[str, Any] = {
        field.name: GenericAlias(tuple, (hints[field.name],)) for field in fields(cls)
    }
    return {name: TypeAdapter(hint, config=config) for name, hint in held.items()}


@dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen dataclass whose fields are converted to their annotated types, and checked."""

    def __post_init__(self) -> None:
        cls: type = type(self)
        for name, adapter in _adapters(cls).items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, adapter.validate_python((value,))[0])
            except ValidationError as error:
                cause = error.errors()[0]["msg"]
                raise InputError(f"{type(self).__name__}: {name}={value!r}: {cause}") from None

    @classmethod
    def configure(cls, options: Mapping[str, Any]) -> Self:
        """Build from options by name, refusing unknown ones."""
        known = [field.name for field in fields(cls)]
        for key in options:
            if key not in known and key in vars(cls) and "__dataclass_fields__" not in vars(cls):
                raise InputError(
                    f"to make {key} an option, give it a type, and put "
                    f"@dataclass(frozen=True, kw_only=True) above {cls.__name__}"
                )
            if key not in known:
                raise unknown(f"{cls.__name__} option", key, known)
        for field in fields(cls):
            if field.name not in options and field.default is field.default_factory is MISSING:
                raise InputError(f"{cls.__name__} needs the option {field.name}=")
        return cls(**options)
