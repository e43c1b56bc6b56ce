"""The extension module, which python/src defines."""

import enum
import os
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | os.PathLike[str]
_Matrix: TypeAlias = NDArray[np.float64]
_Floats: TypeAlias = NDArray[np.floating[Any]]
_Kind = TypeVar("_Kind")

version: str

class Session:
    @property
    def memory(self) -> int: ...
    def holdings(self) -> list[tuple[str, int, dict[str, int]]]: ...

class Call:
    def __init__(self, session: Session, listener: object, scratch: _Path, /) -> None: ...

def open_session(
    memory: int, threads: int, device: str, gpu_memory: int, communicator: int | None
) -> Session: ...
def parse_size(name: str, text: str, /) -> int: ...
def mpi_library() -> str: ...
def resident_bytes() -> int: ...
def trim_heap() -> None: ...

class Unit(enum.Enum):
    row = 0
    sample = 1
    label = 2

class Part(enum.Enum):
    train = 0
    holdout = 1

class OnError(enum.Enum):
    fail = 0
    skip = 1

class View:
    score_holdout: bool

class Files:
    view: View

class Input:
    @staticmethod
    def files(files: Files, /) -> Input: ...
    @staticmethod
    def dense(values: _Floats, /) -> Input: ...
    @staticmethod
    def fetched(
        fetch: Callable[[int, int], _Floats], rows: int, columns: int, single: bool, bytes: int, /
    ) -> Input: ...
    def describe(
        self,
        view: View,
        local: bool,
        sample_rows: int,
        weights: _Matrix | None,
        labels: NDArray[np.int32] | None,
        label_names: Sequence[str],
        /,
    ) -> None: ...

class Feed:
    rows: int
    columns: int
    samples: int
    block_rows: int
    single: bool
    column_names: list[str]
    def __init__(self, call: Call, rows: Input, /) -> None: ...
    def sample(self, index: int, /) -> tuple[str, int, int]: ...
    def read(self, first: int, end: int, /) -> _Floats: ...

class Covariance(enum.Enum):
    diag = 0
    full = 1
    tied = 2
    spherical = 3

class Metric(enum.Enum):
    euclidean = 0
    cosine = 1

class Precision(enum.Enum):
    single = 0
    double = 1

class Starved(enum.Enum):
    reseed = 0
    keep = 1
    farthest = 2

class KMeansInit(enum.Enum):
    scalable = 0
    plus_plus = 1
    random = 2

class GmmInit(enum.Enum):
    kmeans = 0
    random = 1
    split = 2

class KMeansModel:
    centroids: _Floats
    counts: list[float]
    history: list[float]
    provenance: dict[str, str]
    metric: Metric

class GmmModel:
    weights: list[float]
    means: _Matrix
    covariances: _Matrix
    history: list[float]
    provenance: dict[str, str]
    covariance: Covariance

class Statistics:
    rows: int
    log_likelihood: float
    zeroth: list[float]
    first: _Matrix
    second: _Matrix

class _Options:
    components: int
    iterations: int
    tolerance: float
    starved: Starved
    restarts: int
    seed: int
    relocate: bool
    batch_rows: int

class KMeansOptions(_Options):
    init: KMeansInit | _Floats
    metric: Metric
    shift_tolerance: float | None

class GmmOptions(_Options):
    init: GmmInit | _Floats | GmmModel
    kmeans_iterations: int
    variance_floor: float | None
    regularization: float
    precision: Precision
    covariance: Covariance | None
    shortlist: bool

class _Trained(Generic[_Kind]):
    model: _Kind
    score: float
    iterations: int
    converged: bool
    missed_mass: float
    rows: int

_Model: TypeAlias = KMeansModel | GmmModel

def train_kmeans(call: Call, rows: Input, options: KMeansOptions, /) -> _Trained[KMeansModel]: ...
def train_gmm(call: Call, rows: Input, options: GmmOptions, /) -> _Trained[GmmModel]: ...
def predict(
    call: Call,
    model: _Model,
    rows: Input,
    precision: Precision,
    labels: NDArray[np.int32] | None,
    scores: _Floats | None,
    /,
) -> tuple[float, float]: ...
def posteriors(call: Call, model: GmmModel, rows: Input, precision: Precision, out: _Floats, /) -> None: ...
def statistics(call: Call, model: _Model, rows: Input, precision: Precision, /) -> Statistics: ...
def variances(call: Call, rows: Input, /) -> list[float]: ...
def criteria(model: GmmModel, mean_log_likelihood: float, rows: float, /) -> tuple[float, float]: ...
def draw(call: Call, model: GmmModel, rows: int, seed: int, /) -> tuple[_Matrix, NDArray[np.int32]]: ...
def load_model(call: Call, path: _Path, /) -> _Model: ...
def save_model(call: Call, model: _Model, path: _Path, /) -> None: ...
def plots(scores: Sequence[float], inertias: bool, weights: Sequence[float], rows: int, /) -> str: ...
def run_experiment(call: Call, words: Sequence[str], /) -> str: ...
