"""Explainers that were not written on the probe."""

from typing import Any

from gnnxbench.core.specs import Options
from gnnxbench.explainers.given import Function
from gnnxbench.explainers.pyg import adapt


def adopt(explainer: Any) -> Any:
    """A function, or one of PyG's explainers, as an `Explainer`. Anything else stays as it is."""
    if not callable(explainer) or isinstance(explainer, Options | type):
        return explainer
    return adapt(explainer) or Function(function=explainer)
