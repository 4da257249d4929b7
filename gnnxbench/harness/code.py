"""Which code did a piece of work. A stored cell stands in for a new one only if it is the same."""

from functools import cache
from hashlib import sha256
from pathlib import Path

import gnnx_kernels
from gnnxbench.core.specs import Options

# These read scores, or ask for them, and decide none.
_ABOVE_THE_HARNESS = {"cli", "report", "studies"}


def code_hash(*parts: Options) -> str | None:
    """Of the sources that decide scores. None if a part runs a user's code, which they lack."""
    for part in parts:
        shipped = type(part).__module__.partition(".")[0] == "gnnxbench"
        if not shipped or any(map(callable, vars(part).values())):
            return None
    return _installed()


@cache
def _installed() -> str:
    return hash_sources(Path(__file__).parents[1], Path(gnnx_kernels.__file__).parent)


def hash_sources(*packages: Path) -> str:
    digest = sha256()
    for package in packages:
        for path in sorted(package.rglob("[!.]*.py")):
            name = path.relative_to(package)
            if name.parts[0] not in _ABOVE_THE_HARNESS:
                digest.update(name.as_posix().encode() + sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]
