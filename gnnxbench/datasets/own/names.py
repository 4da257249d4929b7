"""What people call the columns of a table."""

import re
from collections.abc import Iterable

_LABEL = ("label", "class", "y", "target")
_COMMON = {
    "split": ("split", "set", "subset", "partition"),
    "train": ("train", "trainmask", "istrain"),
    "val": ("val", "valid", "validation", "valmask", "validmask", "isval", "isvalid"),
    "test": ("test", "testmask", "istest"),
}
_GRAPH = ("graph", "graphid")
_TRUTH = ("truth", "groundtruth", "gt", "motif", "inmotif", "explanation")

# For each kind of table, the names that give a column a role, as `key` spells them.
ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "edges": {
        "source": ("source", "src", "from", "sender", "sourceid", "fromid", "fromnodeid", "node1"),
        "target": (
            *("target", "dst", "to", "receiver", "targetid", "toid", "tonodeid", "node2"),
            *("dest", "destination", "tgt"),
        ),
        "graph": _GRAPH,
        "weight": ("weight", "edgeweight"),
        "truth": (*_TRUTH, "edgemask", "edgetruth"),
    },
    "nodes": {
        "id": ("id", "node", "nodeid", "vertex"),
        "graph": _GRAPH,
        "label": (*_LABEL, "graphlabel"),
        "truth": (*_TRUTH, "nodemask", "nodetruth"),
        **_COMMON,
    },
    "graphs": {"id": ("id",), "graph": _GRAPH, "label": (*_LABEL, "graphlabel"), **_COMMON},
    "molecules": {
        "smiles": ("smiles", "canonicalsmiles", "smi"),
        "id": ("id", "molid", "moleculeid", "compoundid"),
        "label": _LABEL,
        "truth": _TRUTH,
        **_COMMON,
    },
}
# These stay text, so that 007 is not 7.
NAMING = ("id", "source", "target", "graph", "smiles")
# These number or name the rows. They are never features, and stand in for a missing id, in order.
NUMBERING = ("index", "unnamed0")
ROW_NAMES = ("name", *NUMBERING)
# A column with one of these among its words may give the answer away.
_REVEALING = {"label", "labels", "class", "target", "split", "fold", "mask", "truth", "gt"}


def key(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def reveals(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return not _REVEALING.isdisjoint(words)


def listed(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(str(name)[:40]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")
