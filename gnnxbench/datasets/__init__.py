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
        "movies_linear": Entry(
            ".movies:MoviesLinear", "1,998 reviews with human rationales: a node for each token"
        ),
        "movies_complex": Entry(
            ".movies:MoviesComplex", "1,998 reviews with human rationales: a node for each word"
        ),
        "bbbp": Entry(
            ".molecules:BBBP", "2,039 molecules that pass the blood-brain barrier or not"
        ),
        "benzene": Entry(".attribution:Benzene", "12,000 molecules, with a benzene ring or none"),
        "fluoride_carbonyl": Entry(
            ".attribution:FluorideCarbonyl", "4,326 molecules, with both fragments or not"
        ),
        "alkane_carbonyl": Entry(
            ".attribution:AlkaneCarbonyl", "8,671 molecules, with both fragments or not"
        ),
        "amine_ether_benzene": Entry(
            ".attribution:AmineEtherBenzene", "8,687 molecules, with all three fragments or not"
        ),
        "proteins": Entry(".molecules:Proteins", "1,113 proteins, enzymes or not"),
        "ba_shapes": Entry(".motifs:BAShapes", "Generated: houses on a Barabási-Albert graph"),
        "ba_community": Entry(".motifs:BACommunity", "Generated: two linked BA-Shapes graphs"),
        "tree_cycles": Entry(".motifs:TreeCycles", "Generated: six-cycles on a binary tree"),
        "tree_grid": Entry(".motifs:TreeGrid", "Generated: 3 by 3 grids on a binary tree"),
        "ba_2motifs": Entry(".motifs:BA2Motifs", "Generated: graphs with a house or a five-cycle"),
        "infection": Entry(".infection:Infection", "Generated: distance from the infected nodes"),
        "csv": Entry(".own.frames:Csv", "Your own: csv:edges=FILE,nodes=FILE"),
        "tu": Entry(".own.tu:TU", "Your own, in the TU format: tu:path=FOLDER"),
        "smiles": Entry(".own.smiles:Smiles", "Your own molecules: smiles:path=FILE"),
    },
)
