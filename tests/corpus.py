"""A small corpus in ERASER's format, with word vectors, whose labels follow from a few words."""

import json
import random

import numpy as np

PRAISE, BLAME = ["superb", "moving", "witty"], ["dull", "clumsy", "naïve"]
FILLER = ["plot", "actor", "scene", "café", "music", "ending", "the", ",", "is", "zzyzx"]
WORDS = [*PRAISE, *BLAME, *FILLER[:-1]]  # the last has no vector


def write(folder, sizes=(32, 8, 8), width=6):
    """The options `path` and `embeddings`."""
    rng, root = random.Random(0), folder / "corpus"
    (root / "docs").mkdir(parents=True)
    for split, size in zip(("train", "val", "test"), sizes, strict=True):
        lines = []
        for number in range(size):
            name, positive = f"{split}_{number}.txt", number % 2
            tokens = rng.choices(FILLER, k=rng.randint(8, 20))
            start = rng.randrange(len(tokens))
            tokens[start:start] = rng.choices(PRAISE if positive else BLAME, k=3)
            text = f"{' '.join(tokens[:5])}\n{' '.join(tokens[5:])}\n"
            (root / "docs" / name).write_text(text, encoding="utf-8")
            span = {"docid": name, "start_token": start, "end_token": start + 3}
            label = "POS" if positive else "NEG"
            lines.append({"annotation_id": name, "classification": label, "evidences": [[span]]})
        (root / f"{split}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    table = np.random.default_rng(0).normal(size=(len(WORDS), width)).round(4)
    table[:3, 0], table[3:6, 0] = 4, -4
    rows = (" ".join(map(str, [word, *row])) for word, row in zip(WORDS, table, strict=True))
    (folder / "vectors.txt").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return {"path": root, "embeddings": folder / "vectors.txt"}
