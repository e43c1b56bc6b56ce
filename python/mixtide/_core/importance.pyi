import enum
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import Call, GmmModel, Input, KMeansModel, Unit
from .classification import Classifier

class Metric(enum.Enum):
    neg_log_loss = 0
    accuracy = 1
    roc_auc = 2

class Options:
    repeats: int
    seed: int
    permute_by: Unit | None
    metric: Metric | None
    feature_names: list[str]
    names_file: str | os.PathLike[str]
    groups_file: str | os.PathLike[str]
    def add_group(self, name: str, columns: Sequence[int], features: Sequence[str], /) -> None: ...

class Form:
    metric: str
    takes_labels: bool
    auc: bool
    classes: int

def of_model(
    call: Call, model: KMeansModel | GmmModel, rows: Input, options: Options, /
) -> dict[str, Any]: ...
def of_classifier(call: Call, model: Classifier, rows: Input, options: Options, /) -> dict[str, Any]: ...
def of_callable(
    call: Call,
    meet: Callable[[list[str], int], None],
    score: Callable[
        [NDArray[Any], NDArray[np.uint64], NDArray[np.int32]], tuple[NDArray[np.float64], NDArray[np.int32]]
    ],
    form: Form,
    rows: Input,
    options: Options,
    /,
) -> dict[str, Any]: ...
