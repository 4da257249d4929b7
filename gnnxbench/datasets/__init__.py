"""The datasets, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.datasets.base import Source


def _entry(path: str, summary: str) -> Entry:
    return Entry(f"{__name__}.{path}", summary)


DATASETS: "Registry[Source]" = Registry(
    "dataset",
    {
        "karate": _entry("karate:Karate", "Zachary's karate club: 34 nodes, 4 communities"),
        "cora": _entry("citations:Cora", "Citation graph: 2,708 papers, 7 topics"),
        "citeseer": _entry("citations:CiteSeer", "Citation graph: 3,327 papers, 6 topics"),
        "pubmed": _entry("citations:PubMed", "Citation graph: 19,717 papers, 3 topics"),
        "mutag": _entry("molecules:Mutag", "188 molecules, mutagenic or not"),
        "mutagenicity": _entry(
            "molecules:Mutagenicity", "4,337 molecules, with NO2 and NH2 bonds as ground truth"
        ),
        "molhiv": _entry("molhiv:MolHIV", "41,127 molecules, of which 3.5% inhibit HIV"),
        "ba_shapes": _entry("motifs:BAShapes", "Generated: houses on a Barabási-Albert graph"),
        "ba_community": _entry("motifs:BACommunity", "Generated: two linked BA-Shapes graphs"),
        "tree_cycles": _entry("motifs:TreeCycles", "Generated: six-cycles on a binary tree"),
        "tree_grid": _entry("motifs:TreeGrid", "Generated: 3 by 3 grids on a binary tree"),
        "ba_2motifs": _entry("motifs:BA2Motifs", "Generated: graphs with a house or a five-cycle"),
        "infection": _entry("infection:Infection", "Generated: distance from the infected nodes"),
    },
)
