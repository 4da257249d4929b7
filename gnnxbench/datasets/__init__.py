"""The datasets, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.datasets.base import Source


DATASETS: "Registry[Source]" = Registry(
    "dataset",
    __name__,
    {
        "karate": Entry(".karate:Karate", "Zachary's karate club: 34 nodes, 4 communities"),
        "cora": Entry(".citations:Cora", "Citation graph: 2,708 papers, 7 topics"),
        "citeseer": Entry(".citations:CiteSeer", "Citation graph: 3,327 papers, 6 topics"),
        "pubmed": Entry(".citations:PubMed", "Citation graph: 19,717 papers, 3 topics"),
        "arxiv": Entry(".ogb:Arxiv", "Citation graph: 169,343 papers, 40 subjects"),
        "cornell": Entry(".webkb:Cornell", "Directed web graph: 183 pages, 5 classes"),
        "texas": Entry(".webkb:Texas", "Directed web graph: 183 pages, 5 classes"),
        "wisconsin": Entry(".webkb:Wisconsin", "Directed web graph: 251 pages, 5 classes"),
        "mutag": Entry(".molecules:Mutag", "188 molecules, mutagenic or not"),
        "mutagenicity": Entry(
            ".molecules:Mutagenicity", "4,337 molecules, with NO2 and NH2 bonds as ground truth"
        ),
        "molhiv": Entry(".ogb:MolHIV", "41,127 molecules, of which 3.5% inhibit HIV"),
        "ba_shapes": Entry(".motifs:BAShapes", "Generated: houses on a Barabási-Albert graph"),
        "ba_community": Entry(".motifs:BACommunity", "Generated: two linked BA-Shapes graphs"),
        "tree_cycles": Entry(".motifs:TreeCycles", "Generated: six-cycles on a binary tree"),
        "tree_grid": Entry(".motifs:TreeGrid", "Generated: 3 by 3 grids on a binary tree"),
        "ba_2motifs": Entry(".motifs:BA2Motifs", "Generated: graphs with a house or a five-cycle"),
        "infection": Entry(".infection:Infection", "Generated: distance from the infected nodes"),
    },
)
