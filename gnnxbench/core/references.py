"""Users' own objects in a spec: `file.py:name` or `package.module:name`, then their options."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import unknown

REFERENCE = re.compile(
    r"\s*(?P<home>[^=]+?\.py|[^\W\d][\w.]*)\s*:\s*(?P<name>[^\W\d][\w.]*)\s*(?P<options>:.*)?", re.S
)
# The modules of users' files start with this. No other process can import them by name.
FILE_PREFIX = "gnnxbench_file_"
# These packages are no user's, wherever they lie.
NO_USERS = {"gnnxbench", "gnnx_kernels", "torch", "torch_geometric", *sys.stdlib_module_names}


class NoModule(InputError):
    """What stands before the colon cannot be imported."""


def resolve(home: str, name: str) -> Any:
    module = _run_file(Path(home).expanduser()) if home.endswith(".py") else _import(home)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [key for key in vars(module) if not key.startswith("_")]
        raise unknown(f"name in {home}:", name, public) from None


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turn what a user's code raises into a message that says where."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{what} raised {type(error).__name__}: {error}{place(error)}"
        if isinstance(error, SystemExit):
            cause += '. Keep the script part under `if __name__ == "__main__":`'
        raise InputError(cause) from error


def place(error: BaseException) -> str:
    """The last line of a user's code on the way to `error`, in brackets; or nothing."""
    where = ""
    for frame, line in walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        file = frame.f_code.co_filename
        # PyG writes modules of its own to temporary files, and names them after the user's.
        written = re.search(
            r"site-packages|dist-packages|^<|_(propagate|edge_updater)_\w+\.py", file
        )
        if package not in NO_USERS and not written:
            where = f" ({Path(file).name}, line {line})"  # a report is shared, so no folder
    return where


def _reach(folder: Path) -> None:
    # Last, so that a user's `random.py` or `datasets/` hides no installed module.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _import(name: str) -> ModuleType:
    _reach(Path.cwd())
    with blaming(f"importing {name}"):
        try:
            return import_module(name)
        except ModuleNotFoundError as error:
            if f"{name}.".startswith(f"{error.name}."):
                raise NoModule(f"there is no module {name!r}") from None
            raise


def _leads_to(path: Path) -> bool:
    spec = find_spec(path.stem) if path.stem.isidentifier() else None
    return spec is not None and spec.origin == str(path)


def _run_file(path: Path) -> ModuleType:
    """Run the file once for each content that it has had. It can import its neighbours."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    path = path.resolve()
    name = FILE_PREFIX + sha256(bytes(path) + source).hexdigest()[:12]
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec
        sys.modules[name] = module = module_from_spec(spec)
        _reach(path.parent)
        # Importing it by name, as PyG's Sequential does with its caller, must not run it again.
        namesake = sys.modules.get(path.stem)
        if namesake.__name__.startswith(FILE_PREFIX) if namesake else _leads_to(path):
            sys.modules[path.stem] = module
        try:
            with blaming(f"running {path.name}"):
                # Not the loader: its cache misses an edit that keeps the size, within a second.
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            for key in (name, path.stem):
                if sys.modules.get(key) is module:
                    del sys.modules[key]
            raise
    return sys.modules[name]
