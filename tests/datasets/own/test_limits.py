"""Input past a limit is refused before it takes memory. One process, under a cap, tries it all."""

import bz2
import gzip
import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")

CAPPED = """
import json, resource, sys, warnings
import psutil, torch
from torch_geometric.data import Data
from gnnxbench import InputError
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.own import as_source

warnings.simplefilter("ignore")
torch.set_num_threads(1)
far = torch.tensor([[0], [10**12]])
objects = {
    "data without x": Data(edge_index=far),
    "data with x": Data(x=torch.ones(2, 1), edge_index=far),
    "sparse x": Data(x=torch.sparse_coo_tensor([[0], [0]], [1.0], (10**6, 10**6)), edge_index=far),
    "many graphs": range(10**9),
}
cap = psutil.Process().memory_info().vms + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
said = {}
for name in sys.argv[1:]:
    try:
        source = as_source(objects[name]) if name in objects else DATASETS.create(name)
        said[name] = f"loaded {source.load(Files.from_environment()).ids}"
    except InputError as error:
        said[name] = str(error)
print(json.dumps(said))
"""

EXPECTED = {
    "csv:edges=huge.csv": "over 4,294,967,296 bytes",
    "csv:edges=rows.csv.gz": "over 1,073,741,824 unpacked bytes",
    "csv:edges=line.csv.bz2": "over 8,388,608 characters in a line",
    "csv:edges=wide.csv": "over 100,000 columns",
    "csv:edges=ragged.csv": "over 500,000,000 values",
    "smiles:path=line.csv.bz2": "characters in a line",
    "csv:edges=far.csv": "loaded ['0', '1', '99999999999999999999']",
    "csv:edges=far.csv,nodes=nodes.csv": "has '99999999999999999999'. nodes.csv has no such id",
    "csv:edges=near.csv,nodes=names.csv,features=title": "over 500,000,000 values",
    "tu:path=id": "from 1 to 2, and has ids from 1 to 1,000,000,000,000",
    "tu:path=label": "one-hot, has over 100,000 columns",
    "tu:path=graph": "without gaps",
    "data without x": "over 50,000,000 nodes",
    "data with x": "out of range for 2 nodes",
    "sparse x": "over 500,000,000 values",
    "many graphs": "over 5,000,000 graphs",
}


def test_each_refusal_comes_within_300_mb(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(2**32 + 1)
    # Compressed streams may follow each other, so these take no time to make.
    rows = gzip.compress((b"a" * 500 + b"," + b"b" * 522 + b"\n") * 2**12)
    (tmp_path / "rows.csv.gz").write_bytes(rows * 2**10)
    (tmp_path / "line.csv.bz2").write_bytes(bz2.compress(b"C" * 2**22) * 2**14)
    texts = {
        "wide.csv": "source,target" + ",f" * 10**5,
        "ragged.csv": "source,target" + "".join(f",f{i}" for i in range(9999)) + "\n" * 10**5,
        "far.csv": "source,target\n0,1\n1,99999999999999999999\n",
        "near.csv": "source,target\n0,1\n",
        "nodes.csv": "id\n0\n1\n",
        "names.csv": "id,title\n" + "".join(f"{i},t{i}\n" for i in range(30_000)),
    }
    small = {"A": "1, 2", "graph_indicator": "1\n1", "node_labels": "0\n1"}
    for folder, part in {"id": "A", "label": "node_labels", "graph": "graph_indicator"}.items():
        (tmp_path / folder).mkdir()
        tables = small | {part: small[part][:-1] + str(10**12)}
        texts |= {f"{folder}/T_{name}.txt": text for name, text in tables.items()}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)

    command = [sys.executable, "-c", CAPPED, *EXPECTED]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert {name: text for name, text in said.items() if EXPECTED[name] not in text} == {}
