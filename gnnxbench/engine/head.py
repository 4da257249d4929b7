"""What a model's output means, and the numbers that explainers and metrics read from it."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options

Mode = Literal["multiclass_classification", "binary_classification", "regression"]
ReturnType = Literal["raw", "probs", "log_probs"]

_SAY = (
    'pass mode="binary_classification", "regression" or "multiclass_classification", '
    'and return_type="raw", "probs" or "log_probs"'
)


@dataclass(frozen=True, kw_only=True)
class Head(Options):
    mode: Mode | None = None
    return_type: ReturnType | None = None
    column: Annotated[int, Field(ge=0)] | None = None

    def resolved(self, output: Tensor, y: object) -> "Head":
        """Fill in what `output`, [rows, K], and the labels show beyond doubt. Refuse the rest."""
        columns = output.size(1)
        if self.mode is None:
            if columns == 1:
                raise InputError(f"the model has one output column, which is ambiguous: {_SAY}")
            if isinstance(y, Tensor) and (y.is_floating_point() or y.shape[1:].numel() > 1):
                raise InputError(f"y is float or has several columns, which is ambiguous: {_SAY}")
        mode, kind = self.mode or "multiclass_classification", self.return_type
        if mode == "multiclass_classification":
            if columns == 1 or self.column is not None:
                raise InputError(
                    'one output column needs mode="binary_classification" or "regression"'
                )
            sums_to_one = bool((output >= 0).all() and ((output.sum(1) - 1).abs() < 1e-4).all())
            kind = kind or ("probs" if sums_to_one else "raw")
        elif (self.column is None and columns > 1) or (self.column or 0) >= columns:
            raise InputError(
                f"the model has {columns} output columns; pick one task with column=0 to "
                f"{columns - 1}"
            )
        elif mode == "regression":
            if kind not in (None, "raw"):
                raise InputError('mode="regression" needs return_type="raw"')
        elif kind not in ("raw", "probs"):
            raise InputError('mode="binary_classification" needs return_type="raw" or "probs"')
        if kind == "probs" and ((output < 0) | (output > 1))[:, self.column or 0].any():
            raise InputError('return_type="probs", but the model returns values outside [0, 1]')
        return Head(mode=mode, return_type=kind or "raw", column=self.column)

    def predict(self, outputs: Tensor) -> Tensor:
        """[..., K] outputs to classes, or for regression to values."""
        if self.mode == "multiclass_classification":
            return outputs.argmax(-1)
        value = outputs[..., self.column or 0]
        if self.mode == "regression":
            return value
        return (value > (0.5 if self.return_type == "probs" else 0)).long()


def _softmax(outputs: Tensor) -> Tensor:
    """Over the last axis. Along a short one, torch's is several times slower than across."""
    return outputs.movedim(-1, 0).contiguous().softmax(0).movedim(0, -1)


@dataclass(frozen=True)
class Result:
    """A model's outputs under V variants, read against its unedited predictions. All are [V, B]."""

    head: Head
    outputs: Tensor  # [V, B, K]
    predicted: Tensor  # [B]

    def _pick(self, outputs: Tensor) -> Tensor:
        head = self.head
        if head.mode == "multiclass_classification":
            classes = self.predicted[:, None].expand(*outputs.shape[:2], 1)
            return outputs.gather(2, classes).squeeze(2)
        value = outputs[..., head.column or 0]
        if head.mode == "regression":
            return value
        other = 1 - value if head.return_type == "probs" else -value
        return torch.where(self.predicted == 1, value, other)

    @property
    def value(self) -> Tensor:
        """What the model returns for the predicted class."""
        return self._pick(self.outputs)

    @property
    def probability(self) -> Tensor:
        """The predicted class's probability in float64; for regression, the value."""
        outputs = self.outputs.double()
        if self.head.mode == "regression" or self.head.return_type == "probs":
            return self._pick(outputs)
        if self.head.mode == "binary_classification":
            return self._pick(outputs).sigmoid()
        return self._pick(_softmax(outputs))

    @property
    def probabilities(self) -> Tensor:
        """[V, B, classes] in float64."""
        head, outputs = self.head, self.outputs.double()
        if head.mode == "multiclass_classification":
            return outputs if head.return_type == "probs" else _softmax(outputs)
        value = outputs[..., head.column or 0]
        both = torch.stack([1 - value if head.return_type == "probs" else -value, value], -1)
        return both if head.return_type == "probs" else both.sigmoid()

    @property
    def agrees(self) -> Tensor:
        """Whether the predicted class is kept."""
        return self.head.predict(self.outputs) == self.predicted

    @property
    def loss(self) -> Tensor:
        """Cross-entropy against the predicted class; for regression, the squared change."""
        if self.head.mode == "regression":
            return (self.value - self.predicted).square()
        if self.head.return_type == "probs":
            return -self.value.clamp_min(torch.finfo(self.outputs.dtype).tiny).log()
        if self.head.mode == "binary_classification":
            return F.softplus(-self.value)
        if self.head.return_type == "log_probs":
            return -self.value
        classes = self.predicted.expand(self.outputs.shape[:2])
        return F.cross_entropy(self.outputs.transpose(1, 2), classes, reduction="none")

    def drop(self, reference: "Result") -> Tensor:
        """Probability lost against `reference`; for regression, the absolute change."""
        change = reference.probability - self.probability
        return change.abs() if self.head.mode == "regression" else change
