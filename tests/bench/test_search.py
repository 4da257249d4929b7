"""The contests of the search methods run on small work, and notice a peer that disagrees."""

from dataclasses import replace

import pytest

from bench import search
from bench.contests import Disagreement
from tests.explainers import games


@pytest.mark.parametrize("method", list(search.Method))
def test_the_peers_agree(method):
    work = games.task("node", nodes=8)
    assert list(search.contest(work, *search.entrants(method, work), work.sample(1), calls=1))


def test_a_subgraph_cut_one_hop_short_is_noticed():
    work = replace(games.task("node", nodes=24), hops=2)
    entrants = search.entrants(search.Method.occlusion, work)
    with pytest.raises(Disagreement):
        list(search.contest(work, *entrants, work.targets, calls=1))
