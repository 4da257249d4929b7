"""PyG's explainers as ours. Each runs as in PyG: target by target, on the whole graph."""

import logging
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from torch import Tensor
from torch_geometric import explain
from torch_geometric.explain import ExplainerAlgorithm, ExplainerConfig, ThresholdConfig

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine import Binding, Probe, Scores
from gnnxbench.engine.lending import seeded
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.given import Given
from gnnxbench.explainers.learned import Learned, Weights
from gnnxbench.explainers.pyg_view import Shown, private_view, show

# The node and edge masks that a bare algorithm is offered, until it supports one pair.
_MASKS = [(None, "object"), *product(("object", "attributes"), ("object", None))]


@dataclass(frozen=True, kw_only=True)
class PyG(Explainer):
    """An `ExplainerAlgorithm`. It explains the prediction, also if it asks for a phenomenon."""

    algorithm: ExplainerAlgorithm
    # PyG's own names. Without a mask type, it gets the first that it supports, edges first.
    explanation_type: str | None = None
    node_mask_type: str | None = None
    edge_mask_type: str | None = None
    threshold: Any = None  # a ThresholdConfig

    @property
    def name(self) -> str:
        """What a board calls it."""
        method = getattr(self.algorithm, "attribution_method_class", None)
        return type(self.algorithm).__name__ + (f"({method.__name__})" if method else "")

    @property
    def recorded(self) -> dict[str, Any]:
        """The options of the algorithm and of its masks, which its `repr` does not show."""
        held = vars(self.algorithm) | getattr(self.algorithm, "coeffs", {}) | vars(self)
        return {"algorithm": self.name} | {
            key: value if isinstance(value, int | float | str) else repr(value)
            for key, value in held.items()
            if isinstance(value, int | float | str | dict | list | tuple | ThresholdConfig)
            and not key.startswith("_")
            and key not in ("training", "is_hetero", "weights", "coeffs")
        }

    def private_algorithm(self) -> ExplainerAlgorithm:
        return deepcopy(self.algorithm)

    def connect(self, binding: Binding) -> explain.Explainer:
        """PyG's explainer, as yet without a model, around a copy of the algorithm."""
        head, algorithm = binding.head, self.private_algorithm()
        kinds = [self.explanation_type] if self.explanation_type else ["model", "phenomenon"]
        masks = (self.node_mask_type, self.edge_mask_type)
        # Captum takes a binary model only if it returns probabilities.
        returns = [head.return_type, *["probs"] * (head.mode == "binary_classification")]
        config = {"mode": head.mode, "task_level": "graph" if binding.pooled else "node"}
        # An algorithm logs each refusal, and on a root logger without handlers that sets one up.
        root, quiet, before = (
            logging.getLogger(),
            logging.NullHandler(),
            logging.root.manager.disable,
        )
        root.addHandler(quiet)
        logging.disable(logging.ERROR)
        try:
            for pair, kind, returned in product([masks] if any(masks) else _MASKS, kinds, returns):
                model_config = config | {"return_type": returned}
                try:
                    return explain.Explainer(
                        None, algorithm, kind, model_config, *pair, self.threshold
                    )
                except ValueError as error:
                    refusal = str(error)
        finally:
            logging.disable(before)
            root.removeHandler(quiet)
        raise Unsupported(f"{refusal} The task is {config['task_level']}-level {head.mode}")

    def check(self, binding: Binding) -> None:
        if binding.graph.layout is not None:
            raise Unsupported(f"{self.name} cannot mask a sparse adjacency; pass an edge_index")
        if self.node_mask_type == "common_attributes" and not self.edge_mask_type:
            raise Unsupported("common_attributes scores no node or edge; set an edge_mask_type")
        self.connect(binding)

    def __call__(self, probe: Probe) -> Scores:
        found = []
        for target in probe.field.targets.tolist():
            with seeded(probe.seed, f"pyg/{target}"):
                found.append(self._explain(probe.binding, target))
        nodes, edges = (None if each[0] is None else each for each in zip(*found, strict=True))
        if nodes is None and edges is None:
            raise InputError(f"{self.name} returned no mask of nodes or of edges")
        return Given(len(found), nodes, edges)(probe)

    def _explain(self, binding: Binding, target: int) -> tuple[Tensor | None, Tensor | None]:
        explainer = self.connect(binding)
        # Some algorithms alter their model for good, so each target has a new one.
        explainer.model = model = private_view(binding, _squashed(explainer, binding))
        shown = show(model, binding, target if binding.pooled else 0)
        phenomenon = explainer.explanation_type.value == "phenomenon"
        about = {
            "target": _predicted(explainer, shown) if phenomenon else None,
            "index": _row(binding, shown, target),
        }
        try:
            masks = explainer(shown.x, shown.edge_index, **about, **model.keywords)
        except ValueError as error:
            if str(error).startswith("Could not"):  # find attention, or gradients
                raise Unsupported(f"{self.name}: {error}") from None
            raise
        nodes, edges = masks.get("node_mask"), masks.get("edge_mask")
        # GraphMask returns a mask of features even if none is asked for.
        per_node = (
            explainer.node_mask_type and explainer.node_mask_type.value != "common_attributes"
        )
        return (
            nodes[shown.rows] if per_node and nodes is not None else None,
            None if edges is None else edges[shown.columns],
        )


@dataclass(frozen=True, kw_only=True)
class PyGLearned(PyG, Learned):
    """A `PGExplainer` that is yet to be trained, with one step for each target in each epoch."""

    def private_algorithm(self) -> ExplainerAlgorithm:
        algorithm = super().private_algorithm()
        if self.weights is not None:
            algorithm.load_state_dict(self.weights)
            algorithm._curr_epoch = algorithm.epochs - 1
        return algorithm

    def connect(self, binding: Binding) -> explain.Explainer:
        explainer = super().connect(binding)
        explainer.algorithm.to(binding.runner.device, binding.runner.dtype)
        return explainer

    def learn(self, binding: Binding, targets: Tensor, seed: int) -> Weights:
        explainer = self.connect(binding)
        explainer.model = model = private_view(binding, _squashed(explainer, binding))
        algorithm, predictions = explainer.algorithm, {}
        showing = lru_cache(1)(lambda graph: show(model, binding, graph))
        with seeded(seed, "pyg/fit"):
            algorithm.reset_parameters()
            for epoch, target in product(range(algorithm.epochs), targets.tolist()):
                shown = showing(graph := target if binding.pooled else 0)
                if graph not in predictions:
                    predictions[graph] = _predicted(explainer, shown)
                about = {"target": predictions[graph], "index": _row(binding, shown, target)}
                algorithm.train(epoch, model, shown.x, shown.edge_index, **about, **model.keywords)
        return algorithm.state_dict()

    def save(self, path: str | Path) -> None:
        raise Unsupported("PyG's PGExplainer cannot be saved here; fit the explainer `pgexplainer`")


def _squashed(explainer: explain.Explainer, binding: Binding) -> bool:
    return explainer.model_config.return_type.value != binding.head.return_type


def _predicted(explainer: explain.Explainer, shown: Shown) -> Tensor:
    return explainer.get_target(explainer.get_prediction(shown.x, shown.edge_index))


def _row(binding: Binding, shown: Shown, target: int) -> int:
    """Of the model's output."""
    return 0 if binding.pooled else int(shown.rows[target])


def adapt(given: Any) -> PyG | None:
    """Of a PyG `Explainer`, all but the model and its config are kept. None for other objects."""
    threshold: ThresholdConfig | None = None
    if isinstance(given, explain.Explainer):
        given, threshold = given.algorithm, given.threshold_config
    if not isinstance(given, ExplainerAlgorithm):
        return None
    config: ExplainerConfig | None = getattr(given, "_explainer_config", None)
    types = {key: value.value for key, value in vars(config).items() if value} if config else {}
    untrained = isinstance(given, explain.PGExplainer) and given._curr_epoch < given.epochs - 1
    return (PyGLearned if untrained else PyG)(algorithm=given, threshold=threshold, **types)
