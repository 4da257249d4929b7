"""Which code did a piece of work. A stored cell stands in for a new one only if it is the same."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from hashlib import sha256
from importlib.machinery import PathFinder
from pathlib import Path
from site import getsitepackages, getusersitepackages
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
import torch_geometric
from torch import Tensor, nn

import gnnx_kernels
from gnnxbench.core.references import NO_USERS
from gnnxbench.harness.cell import digest

# These read scores, or ask for them, and decide none.
_ABOVE_THE_HARNESS = {"cli", "report", "studies"}
_LIBRARIES = [*getsitepackages(), getusersitepackages(), sysconfig.get_path("stdlib")]
# What torch and PyG keep on a module or its class for their own use, and what differs by process.
_BOOKKEEPING = {
    "training",
    "inspector",
    "_caller_module",
    "_abc_impl",
    "__module__",
    "__dict__",
    "__weakref__",
    "__slotnames__",
    "__firstlineno__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__annotations__",
    "__doc__",
    *("propagate", "_orig_propagate", "_jinja_propagate"),
    *("edge_updater", "_orig_edge_updater", "_jinja_edge_updater"),
    *("collect", "edge_collect"),
}


def code_hash(*fingerprints: str | None) -> str | None:
    """Of our sources that decide scores, and of the parts of a cell. None if one has no hash."""
    if not all(fingerprints):
        return None
    return digest(" ".join([installed(), *filter(None, fingerprints)]).encode())


@cache
def installed() -> str:
    return hash_sources(Path(__file__).parents[1], Path(gnnx_kernels.__file__).parent)


def hash_sources(*packages: Path) -> str:
    hashed = sha256()
    for package in packages:
        for path in sorted(package.rglob("[!.]*.py")):
            name = path.relative_to(package)
            if name.parts[0] not in _ABOVE_THE_HARNESS:
                hashed.update(name.as_posix().encode() + sha256(path.read_bytes()).digest())
    return hashed.hexdigest()[:16]


def fingerprint(value: Any, *, files: bool = True) -> str | None:
    """A hash of an object's state and of the user's code in it, the same in every process.

    With `files`, also of the files of that code, and of the user's files that those import. None
    if the object holds something that cannot be looked into, such as an open file.
    """
    try:
        walk = _Walk()
        walk.feed(value)
        if files and walk.uses_pyg:
            walk.feed(torch_geometric.__version__)
        for content in sorted(map(_stamp, _with_imports(walk.files))) if files else ():
            walk.hashed.update(content)
    except Exception:  # the user's objects, and their `__reduce__`, may raise anything
        return None
    return walk.hashed.hexdigest()


def is_users(module: ModuleType | None) -> bool:
    """Whether the module is neither ours nor installed: a script, a notebook, a file beside one."""
    if module is None:
        return True
    top = module.__name__.partition(".")[0]
    if top in NO_USERS:
        return False
    file = vars(module).get("__file__")
    return module.__name__ == "__main__" or (isinstance(file, str) and not _installed_at(file))


@cache
def _installed_at(file: str) -> bool:
    return any(map(Path(file).is_relative_to, _LIBRARIES))


class _Walk:
    def __init__(self) -> None:
        self.hashed = sha256()
        self.files: set[Path] = set()
        self.uses_pyg = False
        self._seen: dict[int, tuple[int, Any]] = {}  # the object is held, so its id stays its own

    def feed(self, value: Any) -> None:
        if value is ... or isinstance(value, str | int | float | complex | None | torch.dtype):
            self.hashed.update(f"{value!r};".encode(errors="backslashreplace"))
        elif isinstance(value, bytes):
            self.hashed.update(sha256(value).digest())
        elif id(value) in self._seen:
            self.feed(f"@{self._seen[id(value)][0]}")
        else:
            if not isinstance(value, tuple | frozenset):  # Python shares equal ones as it likes
                self._seen[id(value)] = len(self._seen), value
            self.feed("(")
            for part in self._parts(value):
                self.feed(part)
            self.feed(")")

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, set | frozenset):
            return sorted(str(fingerprint(member)) for member in value)
        if isinstance(value, Tensor):
            return _tensor(value)
        if isinstance(value, nn.Module):
            state = _without_bookkeeping(vars(value))
            # Hooks are keyed by a counter of the whole process.
            hooks = {key: [*state[key].values()] for key in state if key in _HOOKS}
            return type(value), state | hooks
        if isinstance(value, ModuleType):
            self._note(value)
            return [value.__name__]
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, MethodType | classmethod | staticmethod):
            return value.__func__, getattr(value, "__self__", None)
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, cached_property):
            return [value.func]
        if hasattr(value, "__wrapped__"):  # as `functools.cache` gives
            return [value.__wrapped__]
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _definition(self, value: type | FunctionType) -> list[Any]:
        """The code as it is in memory, since a notebook has no file, and a file may be newer."""
        module = sys.modules.get(value.__module__)
        self._note(module)
        if isinstance(value, type):
            if not is_users(module):
                return [value.__module__, value.__qualname__]
            return [value.__qualname__, value.__bases__, _without_bookkeeping(vars(value))]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if not is_users(module):
            # A library's decorator holds the user's function.
            return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
        scope = value.__globals__
        read = {name: scope[name] for name in _names(value.__code__) if name in scope}
        # Of a module of the user's, what the function may read of it.
        for name, held in list(read.items()):
            if isinstance(held, ModuleType) and is_users(held):
                read |= {f"{name}.{key}": vars(held).get(key) for key in _names(value.__code__)}
        return [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, read]

    def _note(self, module: ModuleType | None) -> None:
        self.uses_pyg |= module is not None and module.__name__.startswith("torch_geometric")
        if module and module.__name__.partition(".")[0] not in NO_USERS:
            file = Path(vars(module).get("__file__") or "")
            self.files |= {file} if file.is_file() else set()


_HOOKS = {key for key in vars(nn.Module()) if "hooks" in key and "is_" not in key}


def _without_bookkeeping(state: Mapping[str, Any]) -> dict[str, Any]:
    def generated(key: str, value: Any) -> bool:
        # A user's own `propagate` counts. PyG writes the others, to modules that it names so.
        own = isinstance(value, FunctionType) and "." in value.__qualname__
        return key in _BOOKKEEPING and not own

    def written(value: Any) -> bool:  # by `dataclass`, or for PyG's `Sequential`
        function = getattr(value, "__func__", None) or getattr(value, "__wrapped__", value)
        return isinstance(function, FunctionType) and (
            "__create_fn__" in function.__code__.co_qualname
            or (function.__module__ or "").startswith("torch_geometric.nn.sequential_")
        )

    return {k: v for k, v in state.items() if not generated(k, v) and not written(v)}


def _tensor(value: Tensor) -> list[Any]:
    if nn.parameter.is_lazy(value):
        return ["lazy"]
    if value.layout != torch.strided:
        entries = value.detach().to_sparse_coo().coalesce()
        return [tuple(entries.shape), entries.indices(), entries.values()]
    flat = value.detach().cpu().flatten().contiguous().view(torch.uint8)
    return [value.dtype, tuple(value.shape), sha256(flat.numpy().data).hexdigest()]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _stamp(file: Path) -> bytes:
    # Installing a package anew rewrites all its files, so one file's time stands for the others.
    if _installed_at(str(file)):
        return f"{file.name} {file.stat().st_mtime_ns}".encode()
    return sha256(file.read_bytes()).digest()


def _with_imports(files: set[Path]) -> set[Path]:
    found, due = set(files), list(files)
    while due:
        file = due.pop()
        if file.suffix == ".py" and not _installed_at(str(file)):
            new = set(_imported(file)) - found
            found |= new
            due += new
    return found


def _imported(file: Path) -> Iterator[Path]:
    """The files that the import statements of `file` name, be they inside a function."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _along(alias.name, None)
        elif isinstance(node, ast.ImportFrom):
            start = [str(file.parents[node.level - 1])] if node.level else None
            for alias in node.names:
                yield from _along(f"{node.module or ''}.{alias.name}".lstrip("."), start)


def _along(name: str, folders: list[str] | None) -> Iterator[Path]:
    """The files of each part of a dotted name, without importing any."""
    parts = name.split(".")
    if folders is None and parts[0] in NO_USERS:
        return
    if folders is None and (loaded := sys.modules.get(parts[0])):
        # An editable install may be reached through a finder of its own.
        folders = [str(Path(each).parent) for each in getattr(loaded, "__path__", ())] or None
    for part in parts:
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return
        if spec.origin:
            yield Path(spec.origin)
        folders = list(spec.submodule_search_locations or ())
