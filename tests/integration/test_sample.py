"""`sample`: the distribution of its rows, their bits, its memory and its refusals."""

import math
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, run, succeed
from mixtures import FORMS, matrices, random_mixture, write_model

STANDARD = {"weights": [1.0], "means": np.zeros((1, 8)), "covariances": np.ones((1, 8))}


@pytest.mark.parametrize("form", FORMS)
def test_shares_and_moments_are_within_five_standard_errors(form):
    model = random_mixture(form, components=5)
    weights = model["weights"] = np.array([0, 0.1, 0.6, 0.3, 0])
    write_model("model.h5", form, model)
    count = 200_000
    found = figures(f"sample model.h5 -n {count} -o rows.h5")
    assert [found[key] for key in ("rows", "columns", "components")] == [count, 4, 5]
    drawn = read("rows.h5")
    assert (drawn["data"].dtype, drawn["assignments"].dtype) == (np.float64, np.int32)
    counts = np.bincount(drawn["assignments"], minlength=5)
    assert np.all(np.abs(counts - count * weights) <= 5 * np.sqrt(count * weights * (1 - weights)))
    repeats = np.mean(drawn["assignments"][1:] == drawn["assignments"][:-1])
    assert repeats == pytest.approx(weights @ weights, abs=0.01)
    for k in (1, 2, 3):
        rows = drawn["data"][drawn["assignments"] == k] - model["means"][k]
        white = np.linalg.solve(np.linalg.cholesky(matrices(form, model)[k]), rows.T)
        assert np.abs(white.mean(axis=1)).max() < 5 / np.sqrt(len(rows))
        assert np.abs(white @ white.T / len(rows) - np.eye(4)).max() < 5 * np.sqrt(2 / len(rows))


def test_values_are_normal_into_the_tails_and_independent():
    write_model("model.h5", "diag", STANDARD)
    succeed("sample model.h5 -n 500000 --dtype float32 -o rows.h5")
    values = read("rows.h5")["data"].ravel().astype(float)
    edges = np.r_[-np.inf, -4.2, np.linspace(-3.9, 3.9, 157), 4.2, np.inf]
    expected = len(values) * np.diff([math.erfc(-edge / math.sqrt(2)) / 2 for edge in edges])
    errors = (np.histogram(values, edges)[0] - expected) / np.sqrt(expected)
    assert np.abs(errors).max() < 5
    assert errors @ errors < len(errors) + 5 * np.sqrt(2 * len(errors))
    for series in (values, values**2):
        for lag in (1, 8, 1 << 17):
            assert abs(np.corrcoef(series[lag:], series[:-lag])[0, 1]) < 5 / np.sqrt(len(series) - lag)


def test_a_row_depends_on_the_model_the_seed_and_its_index_alone():
    write_model("model.h5", "full", random_mixture("full", columns=20))
    succeed("sample model.h5 -n 40000 --seed 3 --threads 1 -o one.h5")
    succeed("sample model.h5 -n 40000 --seed 3 --threads 2 -o many.h5", ranks=3)
    assert Path("one.h5").read_bytes() == Path("many.h5").read_bytes()
    rows = read("one.h5")["data"]
    succeed("sample model.h5 -n 7001 --seed 3 --dtype float32 -o few.h5")
    assert np.array_equal(read("few.h5")["data"], rows[:7001].astype(np.float32))
    succeed("sample model.h5 -n 1 --seed 4 -o other.h5", ranks=2)
    assert not np.isin(read("other.h5")["data"], rows).any()
    assert figures("scan one.h5 --stats")["mean"] == pytest.approx(rows.mean(axis=0))


def test_a_file_larger_than_the_memory():
    write_model("model.h5", "diag", STANDARD)
    found, peak = measured("sample model.h5 -n 1500000 --memory 64M --threads 4 -o rows.h5")
    assert peak <= 64 * MIB < Path("rows.h5").stat().st_size
    assert found["rows"] == 1_500_000


def test_refusals_and_a_stop_leave_an_earlier_file_as_it_was():
    write_model("model.h5", "diag", STANDARD)
    write_model("wide.h5", "diag", STANDARD | {"covariances": np.full((1, 8), 1e80)})
    np.save("x.npy", np.eye(3))
    succeed("kmeans x.npy -k 2 -o centres.h5")
    Path("rows.h5").write_text("earlier")

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    refusal("sample model.h5 -n 1000000000000 -o rows.h5", "rows.h5", "are needed", preexec_fn=small_disk)
    refusal("sample model.h5 -o rows.h5", "-n is missing", status=2)
    refusal("sample model.h5 -n 0 -o rows.h5", "--rows", status=2)
    refusal("sample model.h5 -n 5", "-o is missing", status=2)
    refusal("sample model.h5 -n 5 -o model.h5", "model.h5", status=2)
    refusal("sample centres.h5 -n 5 -o rows.h5", "centres.h5", "k-means", ranks=2)
    refusal("sample wide.h5 -n 5 --dtype float32 -o rows.h5", "wide.h5", "--dtype float64")
    assert figures("sample model.h5 -n 1000000000000 --dry-run -o rows.h5")["rows"] == 10**12
    assert run("sample model.h5 -n 2000000 --time-limit 0.001 -o rows.h5").status == 75
    assert Path("rows.h5").read_text() == "earlier"
    assert not list(Path().glob(".mixtide-*"))
