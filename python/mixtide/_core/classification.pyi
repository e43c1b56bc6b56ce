import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import Call, GmmModel, GmmOptions, Input, Precision

class Classifier:
    names: list[str]
    priors: list[float]
    mixtures: list[GmmModel]
    rows: list[int]
    provenance: dict[str, str]

def train(
    call: Call, rows: Input, options: GmmOptions, /
) -> tuple[Classifier, list[int], list[bool], float]: ...
def classify(
    call: Call,
    model: Classifier,
    rows: Input,
    precision: Precision,
    assignments: NDArray[np.int32] | None,
    log_probabilities: NDArray[np.floating[Any]] | None,
    /,
) -> dict[str, Any] | None: ...
def load(call: Call, path: str | os.PathLike[str], /) -> Classifier | None: ...
def save(call: Call, model: Classifier, path: str | os.PathLike[str], /) -> None: ...
