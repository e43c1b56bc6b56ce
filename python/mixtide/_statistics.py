"""A mixture's statistics of some rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ._errors import Error


@dataclass(eq=False)
class Statistics:
    """With g a row's posterior for a component: the sums of g (K), of g x and of g x² (K x D). They add."""

    rows: int
    log_likelihood: float  # The sum over the rows.
    zeroth: NDArray[np.float64]
    first: NDArray[np.float64]
    second: NDArray[np.float64]

    def __add__(self, other: "Statistics") -> "Statistics":
        if self.first.shape != other.first.shape:
            raise Error(f"statistics of the shapes {self.first.shape} and {other.first.shape} do not add")
        return Statistics(
            self.rows + other.rows,
            self.log_likelihood + other.log_likelihood,
            self.zeroth + other.zeroth,
            self.first + other.first,
            self.second + other.second,
        )
