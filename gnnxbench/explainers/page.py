"""PAGE: prototypes of each class, found as what three typical graphs have in common."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine import Binding, Edit, Probe, Result, Scores, State
from gnnxbench.engine.draws import stream_key
from gnnxbench.engine.graph import Graph
from gnnxbench.explainers.learned import Learned, Weights
from gnnxbench.explainers.prototype import Prototype

_STEPS = 1000  # of a walk, at most
_DECAY = np.log(10)
_SPENT = -1e9  # the logarithm of a match that was set to 0, which still beats a mismatch


@dataclass(frozen=True, kw_only=True)
class PAGE(Learned):
    """Model-level explanations (Shin, Kim and Shin 2024).

    A Gaussian mixture is fitted to the pooled vectors of the graphs predicted as a class. The three
    graphs nearest to a component are walked in step, along the triples of nodes whose states match
    best. Of the subgraphs that the walks cover, the likeliest for the class is its prototype.
    """

    examples: PositiveInt = 1000
    nodes: Annotated[int, Field(ge=2)] = 5  # of a prototype, at most
    components: PositiveInt = 2  # and so prototypes, for each class
    restarts: PositiveInt = 5
    # Larger graphs are not walked, since three graphs of n nodes have n³ triples.
    largest: Annotated[int, Field(ge=2, le=300)] = 128

    model_level: ClassVar[bool] = True

    def check(self, binding: Binding) -> None:
        if not binding.pooled or binding.head.mode == "regression":
            raise Unsupported("page needs a model that classifies whole graphs")
        median = int(binding.graph.node_ptr.diff().median())
        if median > self.largest:
            raise Unsupported(
                f"page compares all triples of nodes, in graphs of up to largest={self.largest} "
                f"nodes (at most 300), but half of these graphs have {median} or more"
            )

    def __call__(self, probe: Probe) -> Scores:
        raise Unsupported(
            'page explains classes, not targets; use gnnxbench.fit(model, data, "page").prototypes'
        )

    @property
    def prototypes(self) -> list[Prototype]:
        """By class, and within a class from the likeliest down."""
        if self.weights is None:
            raise InputError('page is not fitted; use gnnxbench.fit(model, data, "page")')
        grouped: dict[int, Weights] = {}
        for key, tensor in self.weights.items():
            number, name = key.split("/")
            grouped.setdefault(int(number), {})[name] = tensor
        return [Prototype.from_tensors(grouped[number]) for number in sorted(grouped)]

    def learn(self, binding: Binding, targets: Tensor, seed: int) -> Weights:
        vectors, classes, walkable = [], [], []
        for probe in binding.probes(targets, seed):
            pooled = [vector for state in _pooled_states(probe) for vector, _ in state.pooled]
            vectors.append(torch.cat(pooled, 1))
            classes.append(probe.clean.predicted)
            field = probe.field
            walkable.append((field.sizes("nodes") <= self.largest) & (field.sizes("edges") > 0))
        points, labels, fits, graphs = (
            torch.cat(each).cpu().numpy() for each in (vectors, classes, walkable, [targets])
        )
        found: dict[tuple[int, ...], Prototype] = {}
        for label in np.unique(labels[fits]).tolist():
            own = labels == label
            for trio in self._typical(points[own].astype(float), fits[own], seed):
                best = self._prototype(binding, graphs[own][trio].tolist(), label)
                if best is not None:
                    found[best.graph, *best.nodes.tolist()] = best
        if not found:
            raise Unsupported("page finds no edge that three typical graphs of a class share")
        ordered = sorted(found.values(), key=lambda each: (each.label, -each.probability))
        return {
            f"{number}/{name}": tensor
            for number, each in enumerate(ordered)
            for name, tensor in each.tensors().items()
        }

    def _typical(self, points: np.ndarray, fits: np.ndarray, seed: int) -> Iterator[np.ndarray]:
        """For each component, the three graphs with the least distinct Mahalanobis distances."""
        eligible, distinct = fits.nonzero()[0], len(np.unique(points, axis=0))
        if distinct == 1:
            yield np.resize(eligible, 3)
            return
        # The mixture's regulariser is absolute, so it needs vectors of a known scale.
        points = (points - points.mean(0)) / points.std(0).max()
        state = stream_key(seed, "page") % 2**32
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture = GaussianMixture(min(self.components, distinct), random_state=state).fit(
                points
            )
        for mean, root in zip(mixture.means_, mixture.precisions_cholesky_, strict=True):
            distances = np.linalg.norm((points[eligible] - mean) @ root, axis=1)
            yield np.resize(eligible[np.unique(distances.round(3), return_index=True)[1]], 3)

    def _prototype(self, binding: Binding, trio: list[int], label: int) -> Prototype | None:
        graphs = [binding.graph.member(each) for each in trio]
        states = [
            torch.cat([state.value for state in _pooled_states(_alone(binding, each))], 1)
            for each in trio
        ]
        covered = list(self._walks(matches(states, _types(graphs)), [*map(_neighbours, graphs)]))
        if not covered:
            return None
        sets = [[torch.tensor(each) for each in own] for own in zip(*covered, strict=True)]
        chances = torch.stack(
            [probabilities(binding, *pair, label) for pair in zip(trio, sets, strict=True)]
        )
        which, restart = divmod(int(chances.argmax()), len(covered))
        return Prototype.cut(
            binding, label, float(chances.max()), trio[which], sets[which][restart]
        )

    def _walks(
        self, match: np.ndarray, neighbours: list[list[np.ndarray]]
    ) -> Iterator[list[list[int]]]:
        """The nodes that each restart covers in the three graphs. It uses `match` up."""
        for _ in range(self.restarts):
            start = np.unravel_index(match.argmax(), match.shape)
            if match[start] <= _SPENT:
                return
            covered = self._walk(match, neighbours, [int(each) for each in start])
            if min(map(len, covered)) > 1:
                yield covered
            for axis, node in enumerate(start):
                spent = np.moveaxis(match, axis, 0)[node]
                np.minimum(spent, _SPENT, out=spent)

    def _walk(
        self, match: np.ndarray, neighbours: list[list[np.ndarray]], at: list[int]
    ) -> list[list[int]]:
        """Step to the best triple of neighbours. Each visit divides a node's matches by 10."""
        covered, visits = [[node] for node in at], [np.zeros(size) for size in match.shape]
        for _ in range(_STEPS):
            near = [own[node] for own, node in zip(neighbours, at, strict=True)]
            a, b, c = np.ix_(*near)
            steps = match[a, b, c] - _DECAY * (visits[0][a] + visits[1][b] + visits[2][c])
            if steps.max(initial=-np.inf) == -np.inf:
                break
            best = np.unravel_index(steps.argmax(), steps.shape)
            at = [int(own[place]) for own, place in zip(near, best, strict=True)]
            for node, nodes, counts in zip(at, covered, visits, strict=True):
                counts[node] += 1
                if len(nodes) < self.nodes and node not in nodes:
                    nodes.append(node)
            if min(map(len, covered)) == self.nodes:
                break
        return covered


def matches(states: list[Tensor], types: list[Tensor]) -> np.ndarray:
    """[n₁, n₂, n₃] logarithms of how well three nodes match; −∞ if their types differ.

    With s = Σ_d h¹_d h²_d h³_d, that is the mean over the three axes of softmax(s) · σ(mean s).
    Continuous features are equal in no triple, and then they are no types.
    """
    first, second, third = (each.double().cpu() for each in states)
    s = torch.stack([(row * second) @ third.T for row in first])
    total = torch.full_like(s, -torch.inf)
    for axis in range(3):
        term = s.log_softmax(axis).add_(F.logsigmoid(s.mean(axis, keepdim=True)))
        torch.logaddexp(total, term, out=total)
    total.sub_(np.log(3)).clamp_(min=_SPENT / 2)
    same = (types[0][:, None] == types[1])[..., None] & (types[1][:, None] == types[2])
    return (total.masked_fill_(~same, -torch.inf) if same.any() else total).numpy()


def probabilities(binding: Binding, graph: int, sets: list[Tensor], label: int) -> Tensor:
    """The probability of a class on the subgraphs that these sets of a graph's nodes induce."""
    probe = _alone(binding, graph)
    ids = probe.field.ids("nodes")
    keep = torch.stack([torch.isin(ids, each.to(ids)) for each in sets])
    return probe.sweep(
        len(sets),
        lambda variants: Edit(keep_nodes=keep[variants]),
        lambda result: Result(result.head, result.outputs, ids.new_tensor([label])).probability,
    )[:, 0]


def _alone(binding: Binding, graph: int) -> Probe:
    return next(binding.probes(binding.targets(graph), 0))


def _pooled_states(probe: Probe) -> list[State]:
    states = [state for state in probe.states() if state.pooled]
    if not states:
        raise Unsupported("page needs pooling by a PyG global pool or an Aggregation")
    return states


def _types(graphs: list[Graph]) -> list[Tensor]:
    """A number for each node, which is the same where the user's features are."""
    rows = [each.node_attrs.get("x", each.x).reshape(each.node_count, -1).cpu() for each in graphs]
    return list(torch.cat(rows).unique(dim=0, return_inverse=True)[1].split([*map(len, rows)]))


def _neighbours(graph: Graph) -> list[np.ndarray]:
    """Along edges of either direction, without the node itself."""
    joined = np.zeros((graph.node_count,) * 2, dtype=bool)
    joined[graph.source.cpu().numpy(), graph.receiver.cpu().numpy()] = True
    np.fill_diagonal(joined, False)
    return [row.nonzero()[0] for row in joined | joined.T]
