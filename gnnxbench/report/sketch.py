"""What every picture of a graph shares: its lines, their shades, and where its nodes go."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from gnnxbench.report.statistics import Array

Ids = NDArray[np.int64]

_ELEMENTS = """
H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr
Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm
Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No
Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og
"""
_SYMBOLS = dict(enumerate(_ELEMENTS.split(), start=1))
_SWEEPS, _DIMENSIONS = 100, 4


def is_document(graph: Mapping[str, Any]) -> bool:
    """A user's attribute can be called `text` and mean something else."""
    text = graph.get("text")
    return isinstance(text, str) and np.shape(graph.get("token_node", ())) == (text.count(" ") + 1,)


def atoms_of(graph: Mapping[str, Any], nodes: Ids) -> list[int] | None:
    """The atomic numbers of `nodes`, if that is what the attribute `atoms` holds."""
    try:
        return [int(graph["atoms"][node]) for node in nodes.tolist()]
    except (LookupError, TypeError, ValueError, RuntimeError):
        return None


def symbols(atoms: ArrayLike) -> list[str]:
    return [_SYMBOLS.get(number, "*") for number in np.ravel(atoms).tolist()]


def shades(scores: ArrayLike) -> Array:
    """Scores spread over 0 to 1. Equal ones get 0.5, and those that are not finite 0."""
    values = np.asarray(scores, dtype=np.float64)
    finite = np.isfinite(values)
    if not finite.any():
        return np.zeros_like(values)
    low, spread = values[finite].min(), np.ptp(values[finite])
    return np.where(finite, (values - low) / spread if spread else 0.5, 0)


class Lines:
    """A field's edges as lines between positions in `nodes`: without loops, and each pair once."""

    def __init__(self, nodes: ArrayLike, ends: ArrayLike) -> None:
        nodes = np.asarray(nodes, dtype=np.int64)
        order = nodes.argsort()
        ids = np.asarray(ends, dtype=np.int64).reshape(-1, 2)
        pairs = np.sort(order[np.searchsorted(nodes, ids, sorter=order)])
        self._kept = pairs[:, 0] != pairs[:, 1]
        keys, self._line = np.unique(pairs[self._kept] @ [len(nodes), 1], return_inverse=True)
        self.ends: Ids = np.stack(np.divmod(keys, len(nodes)), axis=1)

    def scores(self, edge_scores: ArrayLike) -> Array:
        """Each line's highest score, since a message often matters in one direction only."""
        best = np.full(len(self.ends), -np.inf)
        np.fmax.at(best, self._line, np.asarray(edge_scores, dtype=np.float64)[self._kept])
        return best


def adjacency(count: int, ends: Ids) -> csr_array:
    return csr_array((np.ones(len(ends)), tuple(ends.T.astype(np.int32))), (count, count))


def layout(count: int, ends: Ids, *, molecule: bool = False) -> Array:
    """[count, 2] positions, with lines about 1 long and the longest axis across.

    This is stress majorisation from classical scaling (Gansner et al. 2004). networkx's
    layouts stay in the plane, where rings are left twisted.
    """
    if count < 2:
        return np.zeros((count, 2))
    ideal = shortest_path(adjacency(count, ends), directed=False, unweighted=True)
    joined = np.isfinite(ideal)
    if molecule:
        # Along a zigzag of 120 degrees, which also makes a ring of six regular.
        hops = np.where(joined, ideal, 0)
        ideal = np.sqrt(0.75 * hops**2 + 0.25 * (hops % 2))
    ideal[~joined] = 0.6 * ideal[joined].max() + 1.5

    points = _least_stressed(ideal) @ [1, 1j]
    points *= np.exp(-0.5j * np.angle((points**2).sum()))
    return np.stack([points.real, points.imag], axis=1)


def _least_stressed(ideal: Array) -> Array:
    """Centred points in the plane, whose distances are near the `ideal` ones."""
    count, random, found = len(ideal), np.random.default_rng(0), []
    centred = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-0.5 * centred @ ideal**2 @ centred)
    scaled = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :_DIMENSIONS]
    weights = np.divide(1, ideal**2, out=np.zeros_like(ideal), where=ideal > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / count)
    pull = weights * ideal
    for _ in range(4 if count <= 50 else 1):
        places = scaled + random.normal(0, 0.5, scaled.shape)
        for depth in np.linspace(1, -0.25, _SWEEPS).clip(0) ** 0.3:
            push = pull / cdist(places, places).clip(1e-9)
            places = inverse @ (push.sum(1)[:, None] * places - push @ places)
            # A ring can untwist only outside the plane, so the other dimensions close slowly.
            places[:, 2:] *= depth
        found.append(places[:, :2])
    return min(found, key=lambda places: (weights * (cdist(places, places) - ideal) ** 2).sum())
