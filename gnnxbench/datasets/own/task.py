"""From a user's graphs to a dataset: what is to be learnt, and the split."""

import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.datasets.base import Dataset, split
from gnnxbench.datasets.settings import every_model

HANDS = 5  # A part that is not given gets a fifth, so that there are targets to draw.
MOST_CLASSES = 10_000
RARE = 0.2  # a share of one of two classes, under which accuracy says little
TARGETS = 100
_PARTS = ("train", "val", "test")
_BRING = (
    "The built-in models learn classes. Give integer class labels, or pass your own trained model"
)


def assemble(
    data: Data | list[Data],
    labels: Tensor | None,
    given: Mapping[str, Tensor],
    notes: list[str],
    **names: Any,
) -> Dataset:
    """`labels` has a row for each item: its class or a negative number, or anything else.

    `given` has masks of the parts of the split that the user chose.
    """
    graphs = isinstance(data, list)
    count = len(data) if isinstance(data, list) else len(data.x)
    given = {part: mask for part, mask in given.items() if mask.any()}
    why, classes, imbalanced = _no_classes(labels), 0, False
    parts = {part: given.get(part, torch.zeros(count, dtype=torch.bool)) for part in _PARTS}
    if why is None:
        assert labels is not None
        classes = int(labels.max()) + 1
        parts, why = _complete(parts, labels, notes)
        counts = [labels[mask].bincount(minlength=classes) for mask in parts.values()]
        both = classes == 2 and all(each.all() for each in counts)
        imbalanced = both and bool(counts[0].min() < RARE * counts[0].sum())
    if not parts["test"].any():
        parts["test"] = labels >= 0 if classes and labels is not None else ~parts["test"]
    train, val, test = (parts[part].nonzero().flatten() for part in _PARTS)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    # Large data gets fewer epochs, so that training stays near a minute.
    epochs = min(max(320_000 // count, 3), 100) if graphs else min(max(10**7 // count, 50), 200)
    settings = (
        {"widths": "64-64-64", "lr": 0.003, "epochs": epochs}
        if graphs
        else {"widths": "64-64", "dropout": 0.5, "weight_decay": 5e-4, "epochs": epochs}
    )
    return Dataset(
        data=data,
        train=train,
        val=val,
        test=test,
        classes=classes,
        imbalanced=imbalanced,
        candidates=test,
        targets=min(TARGETS, len(test)),
        model="graphconv" if graphs else "gcn",
        model_options=every_model(settings),
        own=True,
        untrainable=why,
        notes=tuple(notes),
        **names,
    )


def too_many(values: int, rows: int) -> bool:
    """Whether so many different values in so many rows are no categories."""
    return values > max(20, rows // 2)


def _no_classes(labels: Tensor | None) -> str | None:
    if labels is None:
        return f"the data has no labels (`y`, or a column that label= names). {_BRING}"
    if labels.dim() > 1:
        return f"the labels have {labels[0].numel()} columns, as for several tasks. {_BRING}"
    if labels.is_floating_point():
        return f"the labels are real numbers, as for regression. {_BRING}"
    known = labels[labels >= 0]
    if not len(known):
        return f"no item has a label. {_BRING}"
    if known.max() >= MOST_CLASSES or too_many(len(known.unique()), len(known)):
        return f"the labels are too many to be classes, and look like names or amounts. {_BRING}"
    return None


def _complete(
    parts: dict[str, Tensor], labels: Tensor, notes: list[str]
) -> tuple[dict[str, Tensor], str | None]:
    """The labelled items of each part, with empty parts filled, and why no model can train."""
    known = labels >= 0
    if not known.all():
        notes.append(
            f"{int((~known).sum()):,} items have no label, and are in no part of the split"
        )
    parts = {part: mask & known for part, mask in parts.items()}
    for first, second in combinations(("test", "val", "train"), 2):
        if shared := int((parts[first] & parts[second]).sum()):
            if (first, second) == ("test", "train"):
                return parts, f"{shared:,} test items are also training items; part them"
            notes.append(f"{shared:,} items are in both {first} and {second}; val loses them")
            parts["val"] = parts["val"] & ~parts[first if second == "val" else second]
    rest = known & ~(parts["train"] | parts["val"] | parts["test"])
    missing = [part for part in ("test", "val") if not parts[part].any()]
    if not parts["train"].any():
        parts["train"] = rest
    elif "test" in missing and rest.any():
        parts["test"] = rest
        missing.remove("test")
    # Where few items are marked for training and the rest are tested, those few all stay.
    donor = (
        "train"
        if "test" in missing or parts["train"].sum() >= (rest & parts["test"]).sum()
        else "test"
    )
    items = parts[donor].nonzero().flatten()
    if not parts["train"].any() or (missing and len(items) < HANDS):
        return parts, f"{int(known.sum())} labelled items are too few to split. {_BRING}"
    if missing:
        dealt: Mapping[str, Any] = split(labels[items], hands=HANDS)
        for part in missing:
            parts[part] = torch.zeros_like(known).index_fill_(0, items[dealt[part]], True)
            parts[donor] = parts[donor] & ~parts[part]
    if len(labels[parts["train"]].unique()) < 2:
        return parts, f"the training items are all of one class. {_BRING}"
    return parts, None
