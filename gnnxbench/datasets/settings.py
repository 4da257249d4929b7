"""A dataset's options for every model, those that it has never heard of included."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gnnxbench.datasets.base import Settings

_COUNTING = ("gcn", "graphconv", "gin", "mpnn", "graphnets")


@dataclass(frozen=True)
class _ByModel(Mapping[str, Mapping[str, Any]]):
    """Any name can be looked up. Those that are listed have options of their own."""

    shared: dict[str, Any]
    own: dict[str, dict[str, Any]]

    def __getitem__(self, name: str) -> dict[str, Any]:
        return self.shared | self.own.get(name, {})

    def __iter__(self) -> Iterator[str]:
        return iter(self.own)

    def __len__(self) -> int:
        return len(self.own)

    def __bool__(self) -> bool:
        return bool(self.shared or self.own)


def every_model(shared: dict[str, Any], degrees: bool = False, **own: dict[str, Any]) -> Settings:
    """Options by model name: `shared` for all, under each model's `own`.

    With `degrees`, the labels depend on structure that the features do not show. So each model
    that is not known to count neighbours gets one-hot degrees.
    """
    if degrees:
        shared = shared | {"features": "degree"}
        own |= {name: {"features": "auto"} | own.get(name, {}) for name in _COUNTING}
    return _ByModel(shared, own)
