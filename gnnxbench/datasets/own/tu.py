"""A user's folder in the TU format."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.datasets import tu
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.names import listed
from gnnxbench.datasets.own.task import assemble
from gnnxbench.datasets.own.textfile import TextFile

_PARTS = (
    *("A", "graph_indicator", "graph_labels", "graph_attributes"),
    *(f"{kind}_{what}" for kind in ("node", "edge") for what in ("labels", "attributes", "gt")),
)


@dataclass(frozen=True, kw_only=True)
class TU(Source):
    """`tu:path=FOLDER`. The graphs equal those of PyG's `TUDataset`, and nothing is written."""

    path: Path | None = None
    attributes: bool = True  # PyG's use_node_attr and use_edge_attr

    by_default = False

    def load(self, files: Files) -> Dataset:
        if self.path is None:
            raise InputError("name the folder, as in tu:path=data/MUTAG")
        paths = _find(self.path.expanduser())
        if not self.attributes:
            paths = {
                p: v for p, v in paths.items() if p not in ("node_attributes", "edge_attributes")
            }
        tables = {part: _read(part, path) for part, path in paths.items()}
        _check(tables, paths)
        notes = _drop_loops(tables)
        if not {"node_labels", "node_attributes"} & set(tables):
            notes.append("the nodes have no labels or attributes, so each gets the one feature 1")
        y, class_names = tables.get("graph_attributes"), None
        if "graph_labels" in tables and tables["graph_labels"].size(1) == 1:
            values, y = tables["graph_labels"][:, 0].unique(return_inverse=True)
            class_names = [str(value) for value in values.tolist()]
            if "graph_attributes" in tables:
                notes.append(
                    f"{paths['graph_attributes'].name} is not read, since there are labels"
                )
        elif (y := tables.get("graph_labels", y)) is not None:
            y = y.squeeze(1)
        graphs = tu.graphs(tables, y)
        ids = [str(position + 1) for position in range(len(graphs))]
        return assemble(graphs, y, {}, notes, ids=ids, class_names=class_names)


def _find(folder: Path) -> dict[str, Path]:
    """The files by part. They may lie in `raw`, as PyG keeps them."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Correct the path, or unpack the archive")
    for pattern in ("*_[Aa].txt", "raw/*_[Aa].txt", "*/*_[Aa].txt", "*/raw/*_[Aa].txt"):
        # macOS leaves a "._" file beside each one.
        if found := sorted(p for p in folder.glob(pattern) if not p.name.startswith(".")):
            break
    if len(found) != 1:
        what = f"several datasets, {listed(path.name for path in found)}" if found else "none"
        raise InputError(f"{folder} needs one file NAME_A.txt, and has {what}")
    prefix = found[0].name[: -len("A.txt")]
    beside = {path.name.lower(): path for path in found[0].parent.iterdir()}
    paths = {part: path for part in _PARTS if (path := beside.get(f"{prefix}{part}.txt".lower()))}
    if "graph_indicator" not in paths:
        raise InputError(f"{found[0].parent} lacks {prefix}graph_indicator.txt")
    return paths


def _read(part: str, path: Path) -> Tensor:
    file = TextFile.survey(path)
    if not any(map(str.strip, file.head)):
        raise InputError(f"{path} is empty; fill it or remove it")
    limits.check_shape(path, file.lines, max(line.count(",") for line in file.head) + 1)
    with file.open() as stream:
        try:
            return tu.table(part, filter(str.strip, stream))
        except ValueError as error:
            raise InputError(f"{path} needs rows of numbers between commas: {error}") from None


def _check(tables: dict[str, Tensor], paths: dict[str, Path]) -> None:
    pairs, owner = tables["A"], tables["graph_indicator"]
    limits.check(paths["graph_indicator"], "nodes", len(owner))
    graphs = len(owner.unique())
    limits.check(paths["graph_indicator"], "graphs", graphs)
    if owner.size(1) != 1 or owner.min() != 1 or owner.max() != graphs:
        raise InputError(f"{paths['graph_indicator']} must number the graphs from 1, without gaps")
    if pairs.size(1) != 2 or pairs.min() < 1 or pairs.max() > len(owner):
        raise InputError(
            f"{paths['A']} needs pairs of nodes from 1 to {len(owner):,}, "
            f"and has ids from {int(pairs.min()):,} to {int(pairs.max()):,}"
        )
    if (across := owner[pairs[:, 0] - 1] != owner[pairs[:, 1] - 1]).any():
        raise InputError(
            f"{paths['A']}, row {int(across.nonzero()[0, 0]) + 1}: it joins two graphs"
        )
    counts = {"graph": graphs, "node": len(owner), "edge": len(pairs)}
    for part in tables.keys() - {"A", "graph_indicator"}:
        table, (kind, what) = tables[part], part.split("_")
        if len(table) != counts[kind]:
            raise InputError(f"{paths[part]} has {len(table):,} rows for {counts[kind]:,} {kind}s")
        if kind != "graph" and not table.isfinite().all():
            raise InputError(f"{paths[part]} has NaN or infinite values; fill them in")
        if kind != "graph" and what == "labels":
            width = int((table.amax(0).double() - table.amin(0).double() + 1).sum())
            advice = "Number the labels without large gaps"
            limits.check_shape(f"{paths[part]}, one-hot,", len(table), width, advice)


def _drop_loops(tables: dict[str, Tensor]) -> list[str]:
    """Remove self-loops as PyG does, and say how many edges are lost, repeats included."""
    pairs = tables["A"]
    kept = pairs[:, 0] != pairs[:, 1]
    for part in tables:
        if part == "A" or part.startswith("edge"):
            tables[part] = tables[part][kept]
    distinct = len((pairs[kept, 0] * (int(pairs.max()) + 1) + pairs[kept, 1]).unique())
    loops, repeats = int((~kept).sum()), int(kept.sum()) - distinct
    if not (loops or repeats):
        return []
    return [f"as in PyG, {loops:,} self-loops are dropped and {repeats:,} repeated edges merged"]
