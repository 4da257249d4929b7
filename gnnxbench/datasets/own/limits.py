"""How large users' data may be. Each limit is checked before the memory is taken."""

from gnnxbench.core.errors import InputError

LIMITS = {
    "bytes": 2**32,  # of a file
    "unpacked bytes": 2**30,  # of a compressed one
    "characters in a line": 2**23,
    "rows": 200_000_000,
    "columns": 100_000,
    "values": 500_000_000,  # rows times columns, of a file or of the features
    "nodes": 50_000_000,
    "edges": 200_000_000,
    "graphs": 5_000_000,
    "characters in a SMILES": 5_000,
}


def check(subject: object, what: str, count: int, advice: str = "Use a part of it") -> None:
    if count > LIMITS[what]:
        raise InputError(f"{subject} has over {LIMITS[what]:,} {what}, the limit. {advice}")


def check_shape(subject: object, rows: int, columns: int, advice: str = "Use a part of it") -> None:
    check(subject, "rows", rows, advice)
    check(subject, "columns", columns, advice)
    check(subject, "values", rows * columns, advice)
