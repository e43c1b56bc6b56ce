"""k-means and Gaussian mixtures on data larger than memory, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import Error, UsageError
from ._libraries import load_engine

__version__: str = load_engine()

# Importing scikit-learn takes a second, which the command line and data loaders need not wait for.
_HOMES = {
    "Dataset": "_dataset",
    "GaussianMixture": "_mixture",
    "GaussianMixtureClassifier": "_classifier",
    "KMeans": "_kmeans",
    "MiniBatchKMeans": "_minibatch",
    "Statistics": "_statistics",
    "StreamingMetrics": "_metrics",
    "load": "_loading",
    "memory_usage": "_sessions",
    "permutation_importance": "_importance",
    "release_memory": "_sessions",
    "run": "_experiment",
    "select": "_select",
}

__all__ = [
    "Dataset",
    "Error",
    "GaussianMixture",
    "GaussianMixtureClassifier",
    "KMeans",
    "MiniBatchKMeans",
    "Statistics",
    "StreamingMetrics",
    "UsageError",
    "bob",
    "load",
    "memory_usage",
    "permutation_importance",
    "release_memory",
    "run",
    "select",
]

if TYPE_CHECKING:
    from . import bob
    from ._classifier import GaussianMixtureClassifier
    from ._dataset import Dataset
    from ._experiment import run
    from ._importance import permutation_importance
    from ._kmeans import KMeans
    from ._loading import load
    from ._metrics import StreamingMetrics
    from ._minibatch import MiniBatchKMeans
    from ._mixture import GaussianMixture
    from ._select import select
    from ._sessions import memory_usage, release_memory
    from ._statistics import Statistics
else:

    def __getattr__(name: str) -> Any:
        if name == "bob":
            return import_module(".bob", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'mixtide' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
