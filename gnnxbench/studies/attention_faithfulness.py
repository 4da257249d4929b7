"""The faithfulness table of Shin et al. (2025): do scores predict what erasing an edge does?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import nan
from typing import Any, Literal

import pandas as pd
from pydantic import PositiveInt

from gnnxbench.report.schema import Row
from gnnxbench.studies.base import Comparison, Finding, absent, agreement, measured
from gnnxbench.studies.experiment import Experiment, TableStudy, leaders, number
from gnnxbench.studies.seminar import network

METHODS = {"GAtt": "gatt", "AvgAtt": "avg_attention", "Random": "random"}
DELTAS = ("delta_pc", "delta_ne", "delta_p")
# The authors zero GAT's coefficient, and the other two's logit. That erasure comes first.
ERASURES = {"gat": ("zero",), "gatv2": ("logit", "zero"), "supergat": ("logit", "zero")}

# A line for each of DELTAS. It has METHODS for two layers and then for three, each as GAT/GATv2.
# Four of Wisconsin's cells are garbled in the seminar.
TABLE = {
    "Cora": """
        .8468/.1040  .1764/.0121  -.0056/-.0036  .8642/.1696  .0967/.0168  .0045/.0045
        .7112/.0930  .1526/.0100  -.0076/.0019  .7690/.1664  .0859/.0186  .0040/.0037
        .9755/.9623  .7251/.6226  .4389/.4891  .9875/.9966  .7075/.8897  .5235/.6107
    """,
    "CiteSeer": """
        .8516/.0658  .3096/.0180  .0012/-.0043  .8711/.0432  .2110/.0107  -.0073/-.0034
        .7653/.0700  .2780/.0186  .0021/.0019  .8291/.0551  .2006/.0140  .0015/.0025
        .9846/.9771  .9213/.9510  .3695/.4258  .9920/.9961  .8979/.9692  .4039/.7569
    """,
    "PubMed": """
        .8812/.0631  .1648/.0126  -.0064/.0021  .8489/.0367  .0592/.0023  .0015/-.0016
        .8201/.0915  .1477/.0169  -.0068/.0078  .8612/.0484  .0600/.0028  .0009/-.0015
        .9915/.9972  .8834/.9361  .3974/.1327  .9993/.9996  .8932/.9153  .5172/.5242
    """,
    "Arxiv": """
        .7790/.0546  .0794/-.0593  .0007/.0028  .7721/.0508  .0465/-.0252  -.0004/-.0003
        .8287/.0164  .0804/-.0390  .0016/-.0067  .8282/-.0012  .0478/-.0216  -.0017/.0000
        .9908/.8995  .8470/.2560  .4962/.5107  .9985/.9366  .8331/.3934  .5004/.5034
    """,
    "Cornell": """
        .8089/.2660  .3391/.0209  -.0284/.0421  .7173/.0899  .3065/-.0512  -.0273/-.0129
        .7820/.1526  .3199/-.0488  -.0231/.0235  .7160/.0520  .3491/-.0294  -.0060/-.0017
        .9532/.8372  .7416/.5130  .5074/.5660  .9270/.6406  .6907/.3969  .4787/.4953
    """,
    "Texas": """
        .7818/.0801  .3676/-.0406  -.0762/.0025  .6866/.1504  .2443/.0486  .0414/.0040
        .7977/.1443  .3809/.1478  -.0659/.0145  .6132/.0896  .1645/.0579  .0202/.0149
        .8726/.7299  .6803/.3669  .4733/.5198  .9197/.8195  .7072/.5565  .5562/.5426
    """,
    "Wisconsin": """
        .6898/.1751  .2649/.0556  .0596/.0120  .7616/.0323  nan/nan  nan/nan
        .6421/.1554  .2340/.0636  .0414/.0157  .7409/.0243  nan/nan  -.0010/.0400
        .8985/.8501  .7067/.6060  .5427/.5006  .8982/.7582  nan/nan  .5119/.5333
    """,
}

_SAMPLED = "normalize=true,per_class=100,candidates=all"
_EVERY = 5000
# Each dataset's spec, learning rate, epochs and most targets. Only the citation graphs' training is
# published. The authors draw 100 targets, which moves delta_ne by 0.04 from one draw to the next.
_TRAINING = {
    "Cora": (f"cora:{_SAMPLED}", 0.001, 60, _EVERY),
    "CiteSeer": (f"citeseer:{_SAMPLED}", 0.001, 100, _EVERY),
    "PubMed": (f"pubmed:{_SAMPLED}", 0.001, 100, 300),
    "Cornell": ("cornell:normalize=true", 0.001, 100, _EVERY),
    "Texas": ("texas:normalize=true", 0.001, 100, _EVERY),
    "Wisconsin": ("wisconsin:normalize=true", 0.001, 100, _EVERY),
    "Arxiv": ("arxiv:candidates=all", 0.01, 100, 100),
}


def published(title: str, layers: int, model: str, erase: str, method: str, delta: str) -> float:
    if model == "supergat" or erase != ERASURES[model][0]:
        return nan
    line = TABLE[title].strip().splitlines()[DELTAS.index(delta)]
    cell = line.split()[3 * (layers - 2) + list(METHODS).index(method)]
    return float(cell.split("/")[model == "gatv2"])


@dataclass(frozen=True, kw_only=True)
class AttentionFaithfulness(TableStudy):
    # `all` leaves out arxiv, whose files are fetched only on request.
    dataset: Literal[
        "all", "cora", "citeseer", "pubmed", "cornell", "texas", "wisconsin", "arxiv"
    ] = "all"
    model: Literal["all", "gat", "gatv2", "supergat"] = "all"
    layers: Literal["all", "2", "3"] = "all"
    targets: PositiveInt | None = None  # by default every node, but for PubMed and Arxiv

    caption = (
        "Over all pairs of a target and an edge: Pearson's r for delta_pc and delta_ne, and AUROC "
        "for delta_p. The seminar prints no values for SuperGAT."
    )

    def _networks(self) -> Iterator[tuple[str, int, str]]:
        for title, layers, model in product(_TRAINING, (2, 3), ERASURES):
            asked = (self.dataset, title.lower()), (self.layers, str(layers)), (self.model, model)
            if all(option in ("all", value) for option, value in asked):
                yield title, layers, model

    def _experiment(self, title: str, layers: int, model: str) -> Experiment | None:
        if title == "Arxiv" and self.dataset == "all":
            return None
        dataset, lr, epochs, targets = _TRAINING[title]
        metrics = [_metric(*pair) for pair in product(ERASURES[model], DELTAS)]
        spec = network(model, layers, 64, lr, epochs)
        if model == "supergat":  # At its default weight, this loss crowds out so short a training.
            spec += ",edge_loss=1"
        return Experiment(title, dataset, spec, METHODS, metrics, self.targets or targets)

    def experiments(self) -> Iterator[Experiment]:
        return filter(None, (self._experiment(*each) for each in self._networks()))

    def _lines(
        self, rows: Sequence[Row], title: str, layers: int, model: str
    ) -> Iterator[dict[str, Any]]:
        experiment = self._experiment(title, layers, model)
        found = dict(experiment.rows(rows)) if experiment else {}
        for erase, delta, method in product(ERASURES[model], DELTAS, METHODS):
            row = found.get(method)
            yield {
                "setting": f"{title}, {layers} layers",
                "model": model,
                "erase": erase,
                "metric": delta,
                "method": method,
                "published": published(title, layers, model, erase, method, delta),
                **(measured(row, _metric(erase, delta)) if row else absent("not run")),
                "accuracy": number(row and row.model_accuracy),
            }

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        values = pd.DataFrame(
            line for each in self._networks() for line in self._lines(rows, *each)
        )
        return Comparison(values, list(_findings(values.dropna(subset="ours"))))


def _metric(erase: str, delta: str) -> str:
    return f"{delta}:erase={erase}"


def _findings(values: pd.DataFrame) -> Iterator[Finding]:
    if values.empty:
        return
    if values["published"].count():
        yield agreement("the faithfulness table", values)
    best = pd.DataFrame(
        (f"{model} erase={erase}", method == "GAtt")
        for (model, erase, *_), method in leaders(values, ["model", "erase", "setting", "metric"])
    )
    yield Finding(
        "GAtt beats both baselines on every dataset, with GAT, GATv2 and SuperGAT",
        "it leads: "
        + "; ".join(
            f"{name} {part.sum()} of {len(part)}" for name, part in best.groupby(0, sort=False)[1]
        ),
    )
    correlations = values[(values["method"] == "GAtt") & (values["metric"] == "delta_pc")]
    yield Finding(
        "GAtt's delta_pc is 0.69 to 0.88 on GAT, and 0.03 to 0.27 on GATv2",
        "; ".join(
            f"{model} erase={erase} {part.min():.2f} to {part.max():.2f}"
            for (model, erase), part in correlations.groupby(["model", "erase"], sort=False)["ours"]
        ),
    )
