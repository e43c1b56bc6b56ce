"""Tables of few rows and many columns, which have kernels of their own."""

from pathlib import Path

import covariances
import numpy as np
import pytest
from harness import figures, read, succeed, write


def wide_table(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(40, 257), random.integers(256, 700)
    centres = 0.1 * random.normal(size=(3, columns))
    values = centres[random.integers(3, size=rows)] + random.normal(size=(rows, columns))
    return values.astype([np.float32, np.float64][seed % 2]), centres


@pytest.mark.parametrize("form", ["diag", "spherical"])
@pytest.mark.parametrize("seed", range(2))
def test_steps_are_those_of_float64_and_the_score_is_that_of_predict(form, seed):
    values, centres = wide_table(seed)
    np.save("rows.npy", values)
    variances = np.ones_like(centres) if form == "diag" else np.ones(3)
    start = {"weights": np.full(3, 1 / 3), "means": centres, "covariances": variances}
    write("start.h5", **start)
    found = figures("gmm rows.npy --init start.h5 --iterations 3 --tolerance 0 -o out.h5")
    expected = covariances.em(form, values.astype(float), start, 3)
    covariances.assert_same_mixture(form, read("out.h5"), expected, 1e-9)
    assert found["log_likelihood"] == figures("predict out.h5 rows.npy")["log_likelihood"]


@pytest.mark.parametrize("options", ["", "--covariance tied --iterations 2", "--row-weights weights.npy"])
def test_a_whole_run_has_the_same_bits_on_any_ranks_and_vectors(options):
    values = wide_table(3)[0][:, :260]
    np.save("rows.npy", values)
    np.save("weights.npy", np.arange(len(values)) % 3)
    line = f"gmm rows.npy -k 3 --holdout 0.2 --regularization 0.01 {options} -o out.h5"
    succeed(line)
    expected = Path("out.h5").read_bytes()
    succeed(line, ranks=3, env={"MIXTIDE_VECTOR_BITS": "128"})
    assert Path("out.h5").read_bytes() == expected
