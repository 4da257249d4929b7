"""Tables as people save them read like clean ones, or the message names the cause."""

import gzip
import random

import numpy as np
import pandas as pd
import pytest
import torch

from gnnxbench import InputError, Unsupported
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.own import for_training, from_frames

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EDGES = "source,target\na,b\nb,a\nb,c\nc,b\n"
NODES = "id,size,label\na,0.5,1\nb,1.5,0\nc,2.5,1\n"


@pytest.fixture
def load(tmp_path, no_files):
    def load(edges=EDGES, nodes=NODES, graphs=None, **options):
        for kind, content in {"edges": edges, "nodes": nodes, "graphs": graphs}.items():
            if content is not None:
                options[kind] = tmp_path / f"{kind}.csv"
                options[kind].write_bytes(content.encode() if isinstance(content, str) else content)
        spec = ",".join(f"{key}={value}" for key, value in options.items())
        return DATASETS.create(f"csv:{spec}").load(no_files)

    return load


def saved(header, rows, rng):
    """The table in a random one of the ways in which it may reach us."""
    separator = rng.choice([",", ";", "\t", "|", ", ", "; "])
    comma = rng.random() < 0.5
    quoted = rng.random() < 0.3 or (comma and "," in separator)
    case = rng.choice([str.lower, str.upper, str.title])

    def line(cells):
        texts = [
            str(c).replace(".", ",") if comma and isinstance(c, float) else str(c) for c in cells
        ]
        return separator.join(f'"{text}"' if quoted else text for text in texts)

    lines = [line(map(case, header)), *map(line, rows)]
    for _ in range(rng.randrange(4)):
        empty = rng.choice(["", "  ", separator * (len(header) - 1)])
        lines.insert(rng.randrange(len(lines) + 1), empty)
    titles = ["My network", "Exported 2024, by Ann", "Table 1" + separator * (len(header) - 1)]
    if rng.random() < 0.5:
        lines.insert(0, rng.choice([*titles, "# source: our lab", f"sep={separator[0]}"]))
    text = rng.choice(["\n", "\r\n"]).join([*lines, ""][: len(lines) + rng.randrange(2)])
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@pytest.mark.parametrize("seed", range(40))
def test_any_way_of_saving_gives_the_same_graph(load, seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    ids = rng.sample(["NA", "null", "007", "7", "Zoë", "to", "x y", *map(str, range(50, 70))], 20)
    x, weights = numbers.normal(size=(20, 2)).round(4), numbers.random(30).round(4)
    pairs, marks = numbers.integers(20, size=(30, 2)), numbers.integers(2, size=30)
    y, parts = np.arange(20) % 2, ["Train", "TRAIN", "valid", "test"] * 5
    nodes = zip(
        x[:, 0].tolist(), ids, np.array(["no", "yes"])[y], parts, x[:, 1].tolist(), strict=True
    )
    edges = [
        (ids[u], ids[v], w, m) for (u, v), w, m in zip(pairs, weights.tolist(), marks, strict=True)
    ]
    dataset = load(
        saved(["source", "target", "weight", "ground truth"], edges, rng),
        saved(["a", "node id", "label", "split", "b"], nodes, rng),
    )
    assert dataset.ids == ids
    assert torch.equal(dataset.data.x, torch.tensor(x).float())
    assert dataset.data.edge_index.T.tolist() == pairs.tolist()
    assert torch.equal(dataset.data.edge_weight, torch.tensor(weights).float())
    assert dataset.data.edge_mask.tolist() == marks.tolist()
    assert (dataset.data.y.tolist(), dataset.class_names) == (y.tolist(), ["no", "yes"])
    assert (dataset.val.tolist(), dataset.test.tolist()) == ([*range(2, 20, 4)], [*range(3, 20, 4)])
    assert "edge_attr" not in dataset.data


@pytest.mark.parametrize(
    ("edges", "nodes"),
    [
        ("From  To\na b\nb   a\nb c\nc b\n", NODES),
        ("src,dst\nA,B\nB,A\nB,C\nC,B\n", NODES),
        ("Links, by hand\nsource,target\na,b\nb,a\nb,c\nc,b\n", NODES),
        ("# Directed graph\n# FromNodeId\tToNodeId\na\tb\nb\ta\nb\tc\nc\tb\n", NODES),
        (",source,target\n0,a,b\n1,b,a\n2,b,c\n3,c,b\n", NODES),
        ("source,target,,\na,b,,\nb,a,,\nb,c,,\nc,b,,\n", NODES),
        ("source,target\na,b,\nb,a,\nb,c,\nc,b,\n", NODES),
        (EDGES, ",size,label\na,0.5,1\nb,1.5,0\nc,2.5,1\n"),
        (EDGES, "Name,size,Class\na,0.5,1.0\nb,1.5,0.0\nc,2.5,1.0\n"),
        (EDGES, "id,size,y\ra ,5e-1,True\r b,1.5 ,False\r,,\rc,+2.5,True\r"),
        (EDGES, "Our papers\npaper,size,y\na,0.5,1\nb,1.5,0\nc,2.5,1\n"),
        (EDGES, "id,x,y\na,0.5,1\nb,1.5,-1\nc,2.5,1\n"),
        (EDGES, "id;size;label\na;0,5;YES\nb;1,500;no\nc;2,5;Yes\n"),
    ],
)
def test_other_habits_give_the_same_graph(load, edges, nodes):
    assert load(edges, nodes).digest == load().digest


def test_a_clean_pair_of_files_needs_no_note(load):
    dataset = load()
    assert dataset.notes == ()
    assert dataset.data.edge_index.tolist() == [[0, 1, 1, 2], [1, 0, 2, 1]]


def test_a_decimal_comma_far_down_is_found(load):
    rows = "".join(f"{i};{i};0\n" for i in range(1500))
    dataset = load("source;target\n0;1\n", f"id;size;label\n{rows}1500;0,25;1\n")
    assert dataset.data.x[-2:, 0].tolist() == [1499, 0.25]


@pytest.mark.parametrize(("decimal", "expected"), [("comma", [1.234, 5]), ("point", [1234, 5])])
def test_decimal_settles_an_ambiguous_number(load, decimal, expected):
    files = "source;target\na;b\n", "id;size\na;1,234\nb;5\n"
    with pytest.raises(InputError, match=r"'size' has '1,234'.*decimal=point or decimal=comma"):
        load(*files)
    assert load(*files, decimal=decimal).data.x[:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"nodes": "id;p;q\na;0,5;1.5\nb;1;2\nc;1;2\n"}, r"'q' has '1.5'.*one decimal mark"),
        ({"nodes": "id;p\na;0.5\nb;1\nc;1\n", "decimal": "comma"}, "'p' has '0.5'"),
        ({"nodes": "id,size,label\na,0,5,1\nb,1,5,0\nc,2,5,1\n"}, "decimal commas"),
        ({"nodes": "id,size,label\na,1,1\nb,1,5,0\nc,2,1\n"}, "do not fit the header"),
        ({"nodes": 'id,size\na,1\n"b,2\nc,3\n'}, "do not fit the header"),
        ({"nodes": "id,size\na,1\n\nb,n/a\nc,2\n"}, r"row 4: column 'size' has 'n/a'"),
        ({"nodes": "id,size\na,1\nb,\nc,2\n"}, r"row 3: column 'size' is empty"),
        ({"nodes": "id,size\na,1\nb,1e60\nc,2\n"}, "finite number"),
        ({"nodes": "id,label,class\na,1,1\nb,0,0\nc,1,1\n"}, "could each be the label.*label="),
        ({"nodes": "id,label,Label\na,1,1\nb,0,0\nc,1,1\n"}, "could each be the label"),
        ({"nodes": "id,size,size\na,1,1\nb,0,0\nc,1,1\n"}, "two columns named 'size'"),
        ({"nodes": "id,split\na,train\nb,tset\nc,test\n"}, "row 3: column 'split' has 'tset'"),
        ({"nodes": "id,truth\na,1\nb,maybe\nc,0\n"}, "'maybe'"),
        ({"nodes": "id,size\na,1\nb,1\nc,1\nb,2\n"}, "row 5: column 'id' has 'b'.*earlier row"),
        ({"nodes": "id,size\na,1\nb,1\n"}, "row 4: column 'target'|row 5: column 'source' has 'c'"),
        ({"nodes": "id,size\n"}, "no rows"),
        ({"nodes": "1,0.5\n2,1.5\n"}, "names its columns"),
        ({"edges": "source,target\na,\n"}, "'target' is empty"),
        ({"edges": "user,friend\na,b\n"}, "no column 'source' among 'user', 'friend'.*source="),
        ({"edges": "1,2,0.5\n2,3,0.5\n"}, "names its columns"),
        ({"edges": "\n\n"}, "is empty"),
        ({"edges": b"PK\x03\x04abc"}, "workbook"),
        ({"edges": bytes(range(256))}, "binary data|known encoding"),
        ({"label": "kind"}, "label=kind: nodes.csv has no such column"),
        ({"truth": "marked"}, "truth=marked: no table"),
        ({"features": "size+label"}, "features= lists 'label'"),
    ],
)
def test_the_message_names_the_cause(load, given, cause):
    with pytest.raises(InputError, match=cause):
        load(**given)


def test_a_missing_or_damaged_file_is_named(tmp_path, no_files):
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(EDGES.encode())[:-6])
    for name, cause in (("absent.csv", "not a file"), ("cut.csv.gz", "damaged")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            DATASETS.create(f"csv:edges={tmp_path / name}").load(no_files)


def test_nothing_that_holds_the_answer_becomes_a_feature(load):
    rows = range(24)
    nodes = pd.DataFrame(
        {
            "id": rows,
            "kind": [i % 3 for i in rows],
            "class": [i % 3 for i in rows],
            "labelCode": [10 + i % 3 for i in rows],
            "species": ["xyz"[i % 3] for i in rows],
            "phase": [("train", "val", "test", "train")[i % 4] for i in rows],
            "old_split": [i % 4 for i in rows],
            "marked": [i % 2 for i in rows],
            "ground_truth": [i % 2 for i in rows],
            "title": [f"paper {i}" for i in rows],
            "size": [i / 2 for i in rows],
            "colour": [("red", "blue")[i // 12] for i in rows],
        }
    )
    edges = "source,target,label,in_motif\n0,1,2,1\n1,0,2,1\n"
    with pytest.warns(UserWarning, match=r"\.csv: ") as caught:
        dataset = load(edges, nodes.to_csv(), label="kind", truth="marked")
    assert dataset.data.x.tolist() == [[i / 2, i >= 12, i < 12] for i in rows]
    assert "edge_attr" not in dataset.data
    assert dataset.data.node_mask.tolist() == nodes.marked.tolist()
    assert dataset.test.tolist() == list(range(2, 24, 4))
    assert [str(warning.message) for warning in caught] == list(dataset.notes)
    for name in nodes.columns.drop(["id", "kind", "marked", "size", "colour"]):
        assert f"'{name}'" in " ".join(dataset.notes)
    chosen = load(edges, nodes.to_csv(), label="kind", features="old_split+size")
    assert chosen.data.x.tolist() == nodes[["old_split", "size"]].to_numpy().tolist()


def test_y_beside_x_and_a_label_is_a_coordinate(load):
    dataset = load(nodes="id,x,y,label\na,1,2,u\nb,3,4,v\nc,5,6,u\n")
    assert dataset.data.x.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_whole_number_ids_keep_their_order_and_their_names(load):
    alone = load("10\t2\n2\t1000000000000\n", None)
    assert alone.ids == ["2", "10", "1000000000000"]
    assert alone.data.edge_index.tolist() == [[1, 0], [0, 2]]
    shuffled = load("source,target\n0.0,2.0\n", "id,size\n2,7\n0,5\n1,6\n")
    assert shuffled.data.x[:, 0].tolist() == [5, 6, 7]
    assert shuffled.data.edge_index.tolist() == [[0], [2]]


def test_the_ids_are_found_by_what_the_edges_name(load):
    edges = pd.DataFrame([[0, 2]])
    nodes = pd.DataFrame({"name": list("uvw"), "paper_id": [2, 0, 1], "size": [7, 5, 6]})
    assert from_frames(edges, nodes).dataset.data.x[:, 0].tolist() == [5, 6, 7]
    assert load("from,to\nu,w\n", nodes.to_csv(), ignore="paper_id").ids == ["u", "v", "w"]
    with pytest.raises(InputError, match="'paper_id', 'venue_id' could each be the id"):
        from_frames(edges, nodes.assign(venue_id=[0, 1, 2]))


def test_an_ignored_column_is_not_read(load):
    nodes = "id;day;size;label\na;1.2.2020;0,5;1\nb;2.2.2020;1,5;0\nc;3.2.2020;2,5;1\n"
    with pytest.raises(InputError, match=r"'day' has '1\.2\.2020'.*ignore="):
        load(nodes=nodes)
    assert load(nodes=nodes, ignore="day").digest == load().digest


def test_undirected_adds_only_the_missing_reverses(load):
    edges = "source,target,weight\na,b,1\nb,a,2\nb,c,3\nc,c,4\n"
    assert "1 of 4 edges run one way only" in load(edges).notes[0]
    data = load(edges, undirected="true").data
    assert data.edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 2], [2, 1]]
    assert data.edge_weight.tolist() == [1, 2, 3, 4, 3]


@pytest.mark.parametrize(
    "tables",
    [
        (
            "graph,source,target\ng,u,v\nh,v,u\nh,w,v\n",
            "graph,id,size,label\ng,u,1,b\nh,v,3,a\ng,v,2,b\nh,u,4,a\nh,w,5,a\n",
            None,
        ),
        (
            "graph,source,target\nh,v,u\ng,u,v\nh,w,v\n",
            "graph_id,id,size\nh,v,3\nh,u,4\nh,w,5\ng,u,1\ng,v,2\n",
            "id,label\ng,b\nh,a\n",
        ),
    ],
)
def test_a_graph_column_makes_a_graph_task(load, tables):
    dataset = load(*tables)
    assert (dataset.ids, dataset.node_ids) == (["g", "h"], [["u", "v"], ["v", "u", "w"]])
    assert [g.x[:, 0].tolist() for g in dataset.data] == [[1, 2], [3, 4, 5]]
    assert [g.edge_index.T.tolist() for g in dataset.data] == [[[0, 1]], [[0, 1], [2, 0]]]
    assert [g.y.tolist() for g in dataset.data] == [[1], [0]]
    result = pd.DataFrame({"target": [1], "edge": [1], "source": [2], "receiver": [0]})
    assert dataset.named(result).iloc[0].tolist() == ["h", 1, "w", "v"]


def test_an_edge_between_graphs_is_refused(load):
    with pytest.raises(InputError, match="row 4: the edge joins two graphs"):
        load(nodes="id,graph,label\na,1,0\nb,1,0\nc,2,1\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"label": "p"}, "regression"), ({"label": "p+q"}, "several tasks"), ({}, "no labels")],
)
def test_labels_that_are_no_classes_load_and_do_not_train(load, options, cause):
    dataset = load(nodes="id,size,p,q\na,1,0.5,1\nb,2,,0\nc,3,2.5,1\n", features="size", **options)
    assert (dataset.classes, dataset.candidates.tolist()) == (0, [0, 1, 2])
    with pytest.raises(Unsupported, match=f"{cause}.*your own trained model"):
        for_training(dataset)


def test_the_digest_follows_the_content(load):
    variants = [
        load(),
        load(nodes=NODES.replace("2.5", "2.6")),
        load(nodes=NODES.replace("5,0", "5,1")),
        load(EDGES + "a,c\n"),
        load(EDGES.replace("b", "z"), NODES.replace("\nb", "\nz")),
    ]
    assert len({each.digest for each in variants}) == len(variants)


@pytest.mark.parametrize("index", [None, "unnamed", "id"])
def test_frames_equal_files_and_come_back_untouched(load, index):
    edges = pd.DataFrame({"source": list("abbc"), "target": list("bacb")}, index=[9, 7, 5, 3])
    nodes = pd.DataFrame({"id": list("abc"), "size": [0.5, 1.5, 2.5], "label": [1, 0, 1]})
    if index:
        nodes = nodes.set_index("id").rename_axis(None if index == "unnamed" else index)
    before = edges.copy(), nodes.copy()
    dataset = from_frames(edges, nodes).dataset
    assert (dataset.digest, dataset.notes) == (load().digest, ())
    assert before[0].equals(edges)
    assert before[1].equals(nodes)


def test_frames_take_pandas_own_types():
    nodes = pd.DataFrame(
        {
            0: pd.array([1, 2, 3], dtype="Int64"),
            "flag": [True, False, True],
            "kind": pd.Categorical(["u", "v", "u"]),
            "label": pd.array([1, None, 0], dtype="Int64"),
        }
    )
    data = from_frames(pd.DataFrame({"from": [0.0], "to": [2]}), nodes).dataset.data
    assert data.x.tolist() == [[1, 1, 1, 0], [2, 0, 0, 1], [3, 1, 1, 0]]
    assert (data.y.tolist(), data.edge_index.tolist()) == ([1, -1, 0], [[0], [2]])


def test_a_german_spreadsheets_truth_values_and_thousands_read_like_clean_ones(load):
    clean = load(nodes="id,sales,active\na,1234.5,TRUE\nb,2000,FALSE\nc,7,TRUE\n")
    german = load(nodes="id;sales;active\na;1.234,50;WAHR\n;;\nb;2.000;FALSCH\nc;7;WAHR\n")
    english = load(nodes='id,sales,active\na,"1,234.50",TRUE\nb,"2,000",FALSE\nc,7,TRUE\n')
    assert clean.data.x.tolist() == [[1234.5, 1], [2000, 0], [7, 1]]
    assert german.data.x.tolist() == english.data.x.tolist() == clean.data.x.tolist()


@pytest.mark.parametrize("form", ["{},5%", "{},50 €", "${}.50"])
def test_numbers_with_a_unit_are_not_taken_for_categories(load, form):
    cells = [form.format(number) for number in (1, 2, 2)]
    with pytest.raises(InputError, match=r"column 'share'.*no unit"):
        load(nodes="id;share\na;{}\nb;{}\nc;{}\n".format(*cells))
