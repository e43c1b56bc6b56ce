"""Covariances and precisions in scikit-learn's shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from ._errors import Error

Values = NDArray[np.float64]


def shape_of(form: str, components: int, columns: int) -> tuple[int, ...]:
    shapes = {
        "full": (components, columns, columns),
        "tied": (columns, columns),
        "diag": (components, columns),
    }
    return shapes.get(form, (components,))


def as_table(covariances: Any) -> Values:
    """As the engine holds them."""
    values = np.ascontiguousarray(covariances, np.float64)
    return values.reshape(len(values), -1)


def precision_factors(covariances: Values, form: str) -> Values:
    """The upper triangular U with U U' the precision, or the precisions' roots."""
    if form in ("diag", "spherical"):
        return 1 / np.sqrt(covariances)
    matrices = covariances.reshape(-1, *covariances.shape[-2:])
    identity = np.eye(matrices.shape[-1])
    try:
        roots = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:  # The engine scores such a model in the same way.
        roots = np.linalg.cholesky(matrices * (1 + 1e-6 * identity))
    factors = [solve_triangular(root, identity, lower=True, check_finite=False).T for root in roots]
    return np.reshape(factors, covariances.shape)


def precisions_of(factors: Values, form: str) -> Values:
    return factors**2 if form in ("diag", "spherical") else factors @ np.swapaxes(factors, -1, -2)


def covariances_of(precisions: Values, form: str) -> Values:
    if form in ("diag", "spherical"):
        if not (precisions > 0).all():
            raise Error(f"precisions_init: a '{form}' precision should be positive")
        return 1 / precisions
    if (
        not np.allclose(precisions, np.swapaxes(precisions, -1, -2))
        or np.linalg.eigvalsh(precisions).min() <= 0
    ):
        raise Error(f"precisions_init: a '{form}' precision should be symmetric, positive-definite")
    inverses = np.asarray(np.linalg.inv(precisions), np.float64)
    return (inverses + np.swapaxes(inverses, -1, -2)) / 2
