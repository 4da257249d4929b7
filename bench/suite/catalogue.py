"""The names that the suite tracks, read from the registries.

asv addresses a case by its position in a list of parameters, so every commit must see the same
lists. `bench.history` therefore hands the working tree's lists to older commits.
"""

import json
import os

from gnnx_kernels.hard import LAWS
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS

VARIABLE = "GNNXBENCH_ASV_NAMES"

# Loading them all here also imports them once, before the fork server starts a case.
_EXPLAINERS = {name: EXPLAINERS.load(name) for name in EXPLAINERS}
_METRICS = {name: METRICS.load(name) for name in METRICS}


def _registered() -> dict[str, list[str]]:
    whole = [name for name, kind in _EXPLAINERS.items() if getattr(kind, "model_level", False)]
    local = [name for name in _EXPLAINERS if name not in whole]
    return {
        "explainers": local,
        "fitted": [name for name in local if learns(_EXPLAINERS[name]) or gates(_EXPLAINERS[name])],
        "model_level": whole,
        "metrics": list(_METRICS),
        "laws": list(LAWS),
    }


# These ask for attributes and not for base classes, which an older commit may lack.
def learns(explainer: object) -> bool:
    return hasattr(explainer, "learn")


def gates(explainer: object) -> bool:
    return hasattr(explainer, "gating")


def searches(explainer: object) -> bool:
    return hasattr(explainer, "needs")


def reruns(metric: object) -> bool:
    return hasattr(metric, "rerun")


NAMES = json.loads(os.environ[VARIABLE]) if VARIABLE in os.environ else _registered()
