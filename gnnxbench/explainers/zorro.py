"""Zorro: the nodes and features that keep the prediction when all else is noise."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field as Constraint
from pydantic import PositiveInt
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Chosen, Edit, Field, Probe, Room, Scores, Swapped
from gnnxbench.engine.noise import POOL_BITS
from gnnxbench.explainers.search import Make, Needs, Search, sweep_grid


@dataclass(frozen=True, kw_only=True)
class Zorro(Search):
    """Add the node or feature that raises fidelity most, until that passes `fidelity`.

    Fidelity is the share of samples that keep the class when only the chosen features of the
    chosen nodes are not noise (Funke, Khosla and Anand 2021). Nodes and features are ranked once,
    each alone, and a step tries the best unused `candidates` of each kind. The k-th chosen node
    scores 1/k, and the others 0.
    """

    fidelity: Annotated[float, Constraint(ge=0, lt=1)] = 0.85
    samples: PositiveInt = 100
    candidates: PositiveInt = 10
    features: bool = True  # False chooses only nodes, which keep all their features

    remedy: ClassVar[str] = "ask for fewer samples=, or for features=false"

    @property
    def room(self) -> Room:
        return Room(features=self.features, table=self.features)

    def check(self, binding: Binding) -> None:
        if binding.head.mode == "regression":
            raise Unsupported("Zorro needs classes; use shapley or occlusion on regression")
        if binding.features.all_equal:
            raise Unsupported(
                "all nodes have the same features, so Zorro's noise changes nothing; use a "
                "method that deletes, such as shapley"
            )

    def needs(self, field: Field) -> Needs:
        n = field.sizes("nodes").double()
        ranked = n + self.features * field.graph.x.size(1)
        tried, steps = ranked.clamp(max=(1 + self.features) * self.candidates), ranked / 2
        # Searches on bags of words took about three steps for each node.
        return Needs(self.samples * (ranked + tried * steps.minimum(3 * n)), 300 * ranked)

    def __call__(self, probe: Probe) -> Scores:
        return Scores(nodes=self.apart(probe, "nodes", self._search))

    def _search(self, probe: Probe) -> Tensor:
        """Elements are numbered: the n nodes, then the features."""
        noise, n = _Noise(probe, self.samples), len(probe.field.nodes)
        order = probe.ties("nodes").argsort(stable=True).tolist()
        rankings = [_ranked(order, noise.with_nodes([], order))]
        if self.features:
            order = (n + feature_order(probe)).tolist()
            # They come first, and so win ties.
            rankings.insert(0, _ranked(order, noise.with_entries([*range(n)], order)))
        score = noise.with_entries if self.features else noise.with_nodes
        leading = max(rankings, key=lambda ranking: max(ranking.values()))
        chosen = [next(iter(leading))]
        fidelity = leading.pop(chosen[0])
        # One kind alone reveals nothing, so the second element is of the other.
        allowed = [ranking for ranking in rankings if ranking is not leading]
        while allowed or (fidelity <= self.fidelity and any(rankings)):
            tried = [each for kind in allowed or rankings for each in [*kind][: self.candidates]]
            best, fidelity = next(iter(_ranked(tried, score(chosen, tried)).items()))
            chosen.append(best)
            del rankings[0 if best >= n else -1][best]
            allowed = []
        nodes = [each for each in chosen if each < n]
        scores = probe.features.x.new_zeros(n)
        scores[nodes] = 1 / torch.arange(1, len(nodes) + 1).to(scores)
        return scores


def feature_order(probe: Probe) -> Tensor:
    """The seeded order in which equally good features are taken, for one target."""
    rng = torch.Generator().manual_seed(int(probe.draws("features", "nodes").keys[0]))
    return torch.randperm(probe.features.x.size(1), generator=rng)


def _ranked(elements: list[int], fidelities: list[float]) -> dict[int, float]:
    return dict(sorted(zip(elements, fidelities, strict=True), key=lambda pair: -pair[1]))


class _Noise:
    """The fidelity of the chosen elements with each tried one, all under the same noise."""

    def __init__(self, probe: Probe, samples: int) -> None:
        self.probe, self.samples, self.x = probe, samples, probe.x
        self.pool, self.draws = probe.features.pool(probe.seed), probe.draws("zorro", "nodes")
        self.nodes = torch.arange(len(self.x), device=self.x.device)
        self._parts: dict[Tensor | None, tuple[int, Tensor, Tensor]] = {}

    def with_nodes(self, chosen: list[int], tried: list[int]) -> list[float]:
        """Nodes keep all their features."""
        kept, new = torch.isin(self.nodes, self.nodes.new_tensor(chosen)), self.nodes[tried]

        def make(drawn: slice, some: slice) -> Edit:
            noise, each = (
                self.draws.integers(drawn, POOL_BITS),
                kept | (self.nodes == new[some, None]),
            )
            rows = noise.repeat_interleave(len(each), 0)
            return Edit(Swapped(self.pool, rows, each.repeat(len(noise), 1)))

        return self._fidelities(len(tried), make)

    def with_entries(self, chosen: list[int], tried: list[int]) -> list[float]:
        """Nodes keep only the chosen features. Few rows then differ from noise, by few entries."""
        n, old, new = len(self.x), self.nodes.new_tensor(chosen), self.nodes.new_tensor(tried)
        nodes, columns = torch.cat([old[old < n], new[new < n]]), old[old >= n] - n
        settled = torch.isin(nodes, old)[:, None]

        @lru_cache(1)
        def effects(start: int, stop: int) -> tuple[Tensor, ...]:
            """Of these candidates: which nodes show, which get a column, and its entries."""
            added = new[start:stop]
            column = (added - n).clamp_min(0)
            entries = self.x[nodes[:, None], column], self.pool.rows.index_select(1, column)
            return settled | (nodes[:, None] == added), settled & (added >= n), column, *entries

        def make(drawn: slice, some: slice) -> Edit:
            shows, gains, column, own, noisy = effects(some.start, some.stop)
            noise = self.draws.integers(drawn, POOL_BITS).T.contiguous()
            beneath = noise[nodes]
            gaps = (own[:, None] - F.embedding(beneath, noisy)) * gains[:, None]
            node, sample, candidate = where = gaps.nonzero(as_tuple=True)

            def table(weight: Tensor | None) -> Tensor:
                """Rows of noise, those with the chosen features, and those with one more."""
                hidden, revealed = self._split(weight, columns)
                shown = F.embedding(beneath, hidden) + revealed[nodes, None]
                more = gaps[where][:, None] * self._units(weight, column[candidate])
                more += shown[node, sample]
                plain = F.embedding(noise, self.pool.projected(weight))
                return torch.cat([plain.flatten(0, 1), shown.flatten(0, 1), more])

            sizes = [noise.numel(), beneath.numel(), len(node)]
            plain, shown, more = torch.arange(sum(sizes), device=noise.device).split(sizes)
            rows = plain.view(n, -1, 1).repeat(1, 1, len(column))
            edited = shown.view(len(nodes), -1, 1).where(shows[:, None], rows[nodes, :, :1])
            rows.index_copy_(0, nodes, edited.index_put_(where, more))
            return Edit(Chosen(table, rows.flatten(1).T))

        return self._fidelities(len(tried), make)

    def _units(self, weight: Tensor | None, columns: Tensor) -> Tensor:
        """The projection of a 1 in each of these columns."""
        return (
            F.one_hot(columns, self.x.size(1)).to(self.x) if weight is None else weight.T[columns]
        )

    def _split(self, weight: Tensor | None, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Projections of the pool without `columns`, and of the nodes with only those.

        The list only grows, so each call adds what is new.
        """
        if weight not in self._parts:
            hidden = self.pool.projected(weight).clone()
            self._parts[weight] = 0, hidden, hidden.new_zeros(len(self.x), hidden.size(1))
        done, hidden, revealed = self._parts[weight]
        if done < len(columns):
            units = self._units(weight, columns[done:])
            hidden.addmm_(self.pool.rows[:, columns[done:]], units, alpha=-1)
            revealed.addmm_(self.x[:, columns[done:]], units)
            self._parts[weight] = len(columns), hidden, revealed
        return hidden, revealed

    def _fidelities(self, count: int, make: Make) -> list[float]:
        return sweep_grid(self.probe, self.samples, count, make, lambda r: r.agrees).tolist()
