"""SubgraphX: a tree search for the connected subgraph with the highest Shapley value."""

from dataclasses import dataclass, field
from math import isfinite, sqrt
from typing import ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from gnnxbench.engine import Edit, Field, Probe, Room, Scores, Swapped
from gnnxbench.engine.noise import Pool
from gnnxbench.explainers.search import Needs, Search, sweep_grid

Masks = NDArray[np.bool_]  # [subgraphs, n]

# Values that lie this close are tied, so that rounding does not steer the search.
TIED = 1e-6


@dataclass(frozen=True, kw_only=True)
class SubgraphX(Search):
    """Prune one node at a time, choosing by W/N + exploration · reward · √(ΣN) / (1 + N).

    A subgraph's reward is its Shapley value as one player among the nodes within the model's
    depth of it (Yuan et al. 2021). The best subgraph of at most `max_nodes` scores 1. Any other
    node scores that subgraph's size over the size of the one from which it was pruned.
    """

    max_nodes: PositiveInt = 5
    rollouts: PositiveInt = 20
    candidates: PositiveInt = 14  # the nodes of lowest degree, which a step may prune
    samples: PositiveInt = 100
    exploration: NonNegativeFloat = 10.0
    removal: Literal["zero", "delete"] = "zero"  # an absent node's features, or the node

    remedy: ClassVar[str] = "ask for fewer rollouts=, candidates= or samples="

    @property
    def room(self) -> Room:
        return Room(rim=self.removal == "delete")

    def needs(self, field: Field) -> Needs:
        n = field.sizes("nodes").double()
        steps = (n - self.max_nodes).clamp_min(0)
        subgraphs = (self.rollouts * steps * n.clamp(max=self.candidates)).minimum(n.exp2())
        return Needs(2 * self.samples * subgraphs, subgraphs * (300 + n / 8))

    def __call__(self, probe: Probe) -> Scores:
        return Scores(nodes=self.apart(probe, "nodes", lambda one: _Tree(self, one).search()))


@dataclass(eq=False, slots=True)
class _State:
    nodes: bytes  # a bit for each
    size: int
    parent: "_State | None"  # the first that led here
    reward: float = 0.0
    visits: int = 0
    total: float = 0.0
    children: "list[_State]" = field(default_factory=list)


class _Tree:
    """The search for one target."""

    def __init__(self, options: SubgraphX, probe: Probe) -> None:
        self.options, self.probe, self.n = options, probe, len(probe.field.nodes)
        self.rooted = probe.field.depth is not None  # then row 0 is the target, which stays
        source, receiver = (each.cpu().numpy() for each in probe.field.ends(rim=False))
        edges = coo_array((source != receiver, (source, receiver)), (self.n, self.n)).tocsr()
        self.links = (edges + edges.T).astype(np.int32)
        self.ends = self.links.nonzero()
        self.ties = probe.ties("nodes").argsort(stable=True).argsort().cpu().numpy()
        self.draws = probe.draws("subgraphx", "nodes")
        self.zeros = Pool(torch.zeros_like(probe.features.x[:1]))
        self.tied = TIED * max(1.0, abs(float(probe.clean.probability)))
        self.states: dict[bytes, _State] = {}

    def search(self) -> Tensor:
        root = _State(np.packbits(np.ones(self.n, bool)).tobytes(), self.n, None)
        leaves = [self._rollout(root) for _ in range(self.options.rollouts)]
        leaves += [each for each in self.states.values() if each.size <= self.options.max_nodes]
        best = self._first_best(leaves, [leaf.reward for leaf in leaves])
        # A model that cannot take absent nodes has steered the search at random.
        sound = all(isfinite(each.reward) for each in self.states.values())
        scores = np.full(self.n, 0 if sound else np.nan)
        state: _State | None = best
        while state is not None:
            scores = np.maximum(scores, self._mask(state) * best.size / state.size)
            state = state.parent
        return torch.as_tensor(scores, device=self.zeros.rows.device)

    def _rollout(self, state: _State) -> _State:
        path = []
        while state.size > self.options.max_nodes:
            children = state.children = state.children or self._expand(state)
            bonus = self.options.exploration * sqrt(sum(child.visits for child in children))
            # Until one child has been visited the rule ties them all, and their rewards decide.
            bonus = bonus or float(not any(child.visits for child in children))
            values = [
                child.total / max(1, child.visits) + bonus * child.reward / (1 + child.visits)
                for child in children
            ]
            state = self._first_best(children, values)
            path.append(state)
        for each in path:
            each.visits += 1
            each.total += state.reward
        return state

    def _first_best(self, states: list[_State], values: list[float]) -> _State:
        least = max(values) - self.tied
        return states[int(np.argmax(np.array(values) >= least))]

    def _mask(self, state: _State) -> NDArray[np.bool_]:
        return np.unpackbits(np.frombuffer(state.nodes, np.uint8), count=self.n).view(bool)

    def _expand(self, state: _State) -> list[_State]:
        masks = self._pruned(self._mask(state))
        keys = {bits.tobytes(): k for k, bits in enumerate(np.packbits(masks, axis=1))}
        if new := {key: k for key, k in keys.items() if key not in self.states}:
            masks = masks[list(new.values())]
            sizes, rewards = masks.sum(1).tolist(), self._rewards(masks).tolist()
            for key, size, reward in zip(new, sizes, rewards, strict=True):
                self.states[key] = _State(key, size, state, reward)
        return [self.states[key] for key in keys]

    def _pruned(self, inside: NDArray[np.bool_]) -> Masks:
        """For each candidate, the target's component without it, or else the largest."""
        order = np.lexsort((self.ties, self.links @ inside))
        order = order[inside[order] & (order >= self.rooted)][: self.options.candidates]
        masks = inside & (np.arange(self.n) != order[:, None])
        copy, link = np.nonzero(masks[:, self.ends[0]] & masks[:, self.ends[1]])
        ends = [copy * self.n + each[link] for each in self.ends]
        union = coo_array((np.ones(len(link)), ends), (masks.size, masks.size))
        part = connected_components(union, connection="strong")[1].reshape(masks.shape)
        if self.rooted:
            return part == part[:, :1]
        largest = (masks * np.bincount(part.ravel())[part] * self.n - self.ties).argmax(1)
        return part == np.take_along_axis(part, largest[:, None], 1)

    def _rewards(self, masks: Masks) -> Tensor:
        """In a random order, those before the subgraph are those below a uniform threshold."""
        probe, samples, near = self.probe, self.options.samples, masks
        for _ in range(probe.binding.depth):
            near = near | (self.links @ near.T > 0).T
        present, playing = np.vstack([~near | masks, ~near]), np.vstack([near & ~masks] * 2)
        present[:, 0] |= self.rooted
        device = self.zeros.rows.device
        # With each subgraph, then without: 2 always stays, and 1 unless it comes late.
        roles = torch.as_tensor((2 * present + playing).T, dtype=torch.uint8, device=device)
        roles, row = roles.contiguous(), torch.zeros(1, 1, dtype=torch.long, device=device)

        def make(drawn: slice, tried: slice) -> Edit:
            late = (probe.numbers(drawn) + 0.5) / samples <= self.draws.uniform(drawn).T
            kept = (roles[:, None, tried] > late.contiguous()[:, :, None]).flatten(1).T
            if self.options.removal == "delete":
                return Edit(keep_nodes=kept)
            return Edit(Swapped(self.zeros, row, kept))

        drops = sweep_grid(probe, samples, 2 * len(masks), make, lambda r: r.drop(probe.clean))
        return drops.view(2, -1).diff(dim=0)[0]
