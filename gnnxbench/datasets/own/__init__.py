"""Users' own data: PyG objects, DataFrames, CSV files, TU folders and SMILES."""

from gnnxbench.datasets.own.frames import from_frames
from gnnxbench.datasets.own.objects import Given, as_source, for_training

__all__ = ["Given", "as_source", "for_training", "from_frames"]
