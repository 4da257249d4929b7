"""The WebKB graphs of Craven et al. (1998), with the first of the splits of Pei et al. (2020)."""

from dataclasses import dataclass
from io import BytesIO
from typing import Literal

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import coalesce

from gnnxbench.datasets.base import Dataset, Split
from gnnxbench.datasets.files import Files, Remote
from gnnxbench.datasets.published import Published
from gnnxbench.datasets.settings import every_model

_SITE = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/master"


def _remotes(name: str, *, nodes: str, edges: str, split: str) -> tuple[Remote, ...]:
    return tuple(
        Remote(
            dataset=name,
            url=f"{_SITE}/{folder}/{file}",
            folder=f"WebKB/{name}/raw",
            hashes={file: sha256},
            megabytes=1,
        )
        for folder, file, sha256 in (
            (f"new_data/{name}", "out1_node_feature_label.txt", nodes),
            (f"new_data/{name}", "out1_graph_edges.txt", edges),
            ("splits", f"{name}_split_0.6_0.2_0.npz", split),
        )
    )


@dataclass(frozen=True, kw_only=True)
class WebKB(Published):
    """A university's web pages as bags of words, with directed links and some self-loops.

    Linked pages mostly differ in class, so a model must keep a node apart from its neighbours.
    """

    candidates: Literal["test", "all"] = "all"

    def load(self, files: Files) -> Dataset:
        nodes, edges, split = files.read(self.remotes).values()
        # A row is an id, the features between commas, and the label.
        rows = torch.from_numpy(np.loadtxt(BytesIO(nodes.replace(b",", b"\t")), skiprows=1))
        pairs = torch.from_numpy(np.loadtxt(BytesIO(edges), np.int64, skiprows=1))
        masks = np.load(BytesIO(split))
        train, val, test = (
            torch.from_numpy(np.flatnonzero(masks[f"{part}_mask"]))
            for part in ("train", "val", "test")
        )
        return self.dataset(
            Data(x=rows[:, 1:-1].float(), edge_index=coalesce(pairs.T), y=rows[:, -1].long()),
            Split(train=train, val=val, test=test),
            targets=100,
            model="sage",
            model_options=every_model(
                {"widths": "64-64", "dropout": 0.5, "weight_decay": 5e-4, "concat": True},
                gat={"weight_decay": 0.02},
            ),
        )


class Cornell(WebKB):
    remotes = _remotes(
        "cornell",
        nodes="38561ad44e29199a826ccef7f94f469b94a912076f83fbc453a69b8ac2b4b858",
        edges="12dc60defc4f8a1f18499e3695bfd62ef0421f9b722297276e7f02dec7ae3dca",
        split="14022a1e19ec7fc0a07a2c06a785a2f9dc52809dbcd1c14fc318f7800675d73f",
    )


class Texas(WebKB):
    remotes = _remotes(
        "texas",
        nodes="cf5a3ca346cdd1210b8342e22517fcbbdae658065b7a3145f59350e50e6236a3",
        edges="0fe85183243a78cbee9b85a684f8240963d04d1020d10e9cd2b8cfb25e33b476",
        split="7ba77bf7a8856fcc0ab15623a611b8cdce994e820f577da914123fb4f45272b0",
    )


class Wisconsin(WebKB):
    remotes = _remotes(
        "wisconsin",
        nodes="a32b0aa38d42f0d36841e8a8cb646d197f0ff33a182ac75a2b4476aeed3c7e4b",
        edges="ebd213511c88fce1eda450c2f920600c4b8cbb38f02384856bcc47c6ec1807ae",
        split="f66f641e191d35d491cd3b63d6c2cd93c4b436da398984b44c19a8d4d7e7b1a5",
    )
