"""Look inside nested arguments. torch's own `tree_leaves` would take a third of a binding."""

from typing import Any

_CONTAINERS = (list, tuple, dict)


def leaves(nested: Any) -> list[Any]:
    found = []
    for each in nested.values() if isinstance(nested, dict) else nested:
        if not isinstance(each, _CONTAINERS):
            found.append(each)
        elif each:
            found += leaves(each)
    return found
