"""The options of a run, from the command line and from a TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import unknown

_Names = dict[str, str]
_Specs = str | _Names | list[str | _Names] | None
_REPEATABLE = ("datasets", "models", "explainers", "metrics", "devices")


class Config(BaseModel):
    """The keys are the arguments of `gnnxbench.run`."""

    model_config = ConfigDict(strict=True)

    datasets: _Specs = None
    models: _Specs = None
    explainers: _Specs = None
    metrics: _Specs = None
    targets: int | None = None
    seeds: int = 1
    devices: str | list[str] | None = None
    quick: bool = False
    data_dir: Path | None = Field(None, strict=False)
    offline: bool = False
    out: Path = Field(Path("results"), strict=False)
    mode: str | None = None
    return_type: str | None = None
    column: int | None = None
    memory: int | str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    timeout: float | None = None

    @classmethod
    def read(cls, path: Path | None) -> Self:
        if path is None:
            return cls.model_validate({})
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"{path} is no TOML in UTF-8: {error}") from None
        options = {}
        for typed, value in table.items():
            key = typed.lower().replace("-", "_")  # a flag's name is as good
            key += "s" * (f"{key}s" in _REPEATABLE)
            if key not in cls.model_fields:
                raise unknown(f"key in {path}:", typed, cls.model_fields)
            if key in options:
                raise InputError(f"{path} sets {key} twice")
            options[key] = value
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            key, cause = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
            if key in _REPEATABLE:
                cause = "Input should be a spec, a list of specs, or a table of names and specs"
                if isinstance(options[key], dict):
                    cause += f". Other keys go above the line [{key}]"
            raise InputError(f"{path}: {key} = {options[key]!r}: {cause}") from None

    @property
    def may_be_done(self) -> bool:
        """Whether a run has ended in this folder, and names no file that is likely to be edited."""
        return (self.out.expanduser() / "report.html").exists() and ".py:" not in repr(self)

    def overridden(self, flags: Mapping[str, Any]) -> Self:
        """A flag that was left out is None, False or empty."""
        given = {key: flags[key] for key in type(self).model_fields}
        return self.model_copy(
            update={k: v for k, v in given.items() if v is not None and v is not False and v != []}
        )
