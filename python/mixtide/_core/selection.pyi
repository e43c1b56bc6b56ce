import enum

from . import Call, Covariance, GmmModel, GmmOptions, Input, Unit, _Path
from .classification import Classifier

class Criterion(enum.Enum):
    bic = 0
    aic = 1
    holdout = 2
    auc = 3

class Options:
    components: list[int]
    covariances: list[Covariance]
    variance_floors: list[float | None]
    seeds: list[int]
    criterion: Criterion | None
    folds: int
    bootstrap: int
    resample_by: Unit | None
    prune: bool
    fit: GmmOptions
    patience: int

class Candidate:
    components: int
    covariance: Covariance
    variance_floor: float | None
    score: float
    low: float
    high: float
    judged: int
    failed_fits: int
    pruned: bool

class Selection:
    criterion: Criterion
    candidates: list[Candidate]
    best: int
    model: GmmModel | Classifier
    converged: bool
    holdout_score: float | None
    fits: int
    failed_fits: int
    resumed_fits: int | None

def select(
    call: Call, rows: Input, options: Options, folder: _Path, checkpoints: bool, fresh: bool, /
) -> Selection: ...
