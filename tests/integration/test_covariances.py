"""Full, tied and spherical covariances, against plain NumPy and against scikit-learn."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from covariances import FORMS, assert_same_mixture, correlated, em, expect, in_form, matrices_of, start_near
from harness import figures, read, refusal, succeed, write

PEER = Path(os.environ.get("MIXTIDE_PEERS", Path(__file__).resolve().parents[2] / "build-python"))
TOLERANCE = {"double": 1e-9, "single": 1e-4}
each_form = pytest.mark.parametrize("form", FORMS)
each_precision = pytest.mark.parametrize("precision", TOLERANCE)


def train(form, rows, start, iterations, options=""):
    """The model, and under "log" what was said."""
    np.save("rows.npy", rows)
    write("start.h5", **start)
    line = f"gmm rows.npy --init start.h5 --covariance {form} --iterations {iterations} --tolerance 0"
    log = succeed(f"{line} --starved keep {options} -o model.h5").err
    return read("model.h5") | {"log": log}


@each_form
@each_precision
@pytest.mark.parametrize(("columns", "components"), [(1, 2), (5, 3), (12, 7), (16, 2), (47, 3), (64, 5)])
def test_em_and_predictions_are_the_textbooks(form, precision, columns, components):
    rows, centres = correlated(4500, columns, components, apart=2 / np.sqrt(columns))
    rows = rows.astype(np.float32 if columns % 2 else np.float64)
    start = start_near(form, centres)
    found = train(form, rows, start, 2, f"--precision {precision}")
    tolerance = TOLERANCE[precision]
    assert_same_mixture(form, found, em(form, rows, start, 2), tolerance)
    assert "warning" not in found["log"]

    scores, posteriors = expect(form, rows, found)
    total = figures("predict model.h5 rows.npy --posteriors 2 -o rows.h5")["log_likelihood"]
    predicted = read("rows.h5")
    assert total == pytest.approx(scores.mean(), abs=tolerance)
    np.testing.assert_allclose(predicted["log_likelihood"], scores, rtol=tolerance)
    np.testing.assert_allclose(predicted["posteriors"], np.sort(posteriors)[:, :-3:-1], atol=1e-4)
    chosen = np.take_along_axis(posteriors, predicted["posterior_components"], axis=1)
    np.testing.assert_allclose(predicted["posteriors"], chosen, atol=1e-4)
    np.testing.assert_array_equal(predicted["assignments"], predicted["posterior_components"][:, 0])


IN_SCIKIT_LEARN = """
import numpy as np
from sklearn.mixture import GaussianMixture

rows = np.load("rows.npy")
for form in "full", "tied", "spherical", "diag":
    start = np.load(f"{form}.npz")
    inverse = np.linalg.inv if form in ("full", "tied") else np.reciprocal
    peer = GaussianMixture(
        4, covariance_type=form, tol=0, max_iter=10, reg_covar=1e-3, weights_init=start["weights"],
        means_init=start["means"], precisions_init=inverse(start["covariances"]), init_params="random",
    ).fit(rows)
    np.savez(f"peer-{form}.npz", weights=peer.weights_, means=peer.means_, covariances=peer.covariances_,
             history=peer.lower_bounds_, bic=peer.bic(rows))
"""


@pytest.mark.skipif(
    not any(PEER.glob("lib/*/site-packages/sklearn")),
    reason="scikit-learn is not in build-python or MIXTIDE_PEERS; deploy/test.sh installs it",
)
def test_every_form_matches_scikit_learn():
    rows, centres = correlated(3000, 9, 4, apart=0.8)
    found = {}
    for form in [*FORMS, "diag"]:
        start = start_near(form, centres)
        np.savez(f"{form}.npz", **start)
        found[form] = train(form, rows, start, 10, "--precision double --regularization 1e-3")
        found[form]["bic"] = figures("predict model.h5 rows.npy")["bic"]
    subprocess.run([PEER / "bin/python", "-W", "ignore", "-c", IN_SCIKIT_LEARN], check=True, timeout=300)
    for form, ours in found.items():
        theirs = np.load(f"peer-{form}.npz")
        assert_same_mixture(form, ours, theirs, 1e-10)
        assert ours["bic"] == pytest.approx(theirs["bic"], rel=1e-10)


@each_form
@pytest.mark.parametrize(
    ("option", "value"),
    [("update", "means"), ("update", "variances,weights"), ("regularization", 0.3), ("floor", 1.1)],
)
def test_options_of_the_update(form, option, value):
    rows, centres = correlated(1000, 7)
    start = start_near(form, centres)
    flag = option.replace("floor", "variance-floor")
    found = train(form, rows, start, 3, f"--precision double --{flag} {value}")
    assert_same_mixture(form, found, em(form, rows, start, 3, **{option: value}), 1e-9)


@pytest.mark.parametrize("before", [*FORMS, "diag"])
def test_any_form_is_a_start_for_any_other(before):
    rows, centres = correlated(200)
    start = start_near(before, centres)
    train(before, rows, start, 0)
    for after in [*FORMS, "diag"]:
        succeed(f"gmm rows.npy --init model.h5 --covariance {after} --iterations 0 -o other.h5")
        expected = in_form(after, matrices_of(before, start), start["weights"])
        np.testing.assert_allclose(read("other.h5")["covariances"], expected, rtol=1e-14)
    succeed("gmm rows.npy --init model.h5 --iterations 1 -o other.h5")
    assert figures("info other.h5")["covariance"] == before


@each_form
@each_precision
def test_a_weight_is_a_number_of_repeats_at_any_scale(form, precision):
    rows, centres = correlated(4500, apart=1)
    repeats = np.random.default_rng(0).integers(4, size=len(rows))
    rows[np.argmin(repeats)] = 1e90
    start = start_near(form, centres)
    expected = em(form, np.repeat(rows, repeats, axis=0), start, 3)
    for scale in 1, 1e-45, 1e45:
        np.save("weights.npy", scale * repeats.astype(float))
        found = train(form, rows, start, 3, f"--precision {precision} --row-weights weights.npy")
        assert_same_mixture(form, found, expected, TOLERANCE[precision])
        assert "starved" not in found["log"]


@pytest.mark.parametrize("form", [*FORMS, "diag"])
@pytest.mark.parametrize("seed", range(6))
def test_the_likelihood_never_falls(form, seed):
    """With so many components, some collapse to the floor."""
    random = np.random.default_rng(seed)
    rows, _ = correlated(random.integers(30, 300), random.integers(2, 10), seed=seed)
    rows = np.round(rows, seed % 3) * 10.0 ** random.integers(-3, 4, rows.shape[1])
    np.save("rows.npy", rows)
    line = f"gmm rows.npy -k {random.integers(2, 12)} --init random --seed {seed} --covariance {form}"
    succeed(f"{line} --starved keep --precision double --iterations 30 --tolerance 0 -o model.h5")
    history = read("model.h5")["history"]
    assert history[-1] > history[0]
    assert np.diff(history).min() > -1e-8


def offset(rows, start):
    rows += 1e6
    start["means"] += 1e6


def far_apart(rows, start):
    rows[::2] += 1e6
    start["means"][::2] += 1e6


def poor_start(rows, start):
    rows[::2] += 1e3
    start["means"][::2] += 900
    start["means"][1::2] += 100
    start["covariances"] *= 1e4


def outliers(rows, _start):
    rows[::50] *= 300


def tiny(rows, start):
    rows *= 1e-60
    start["means"] *= 1e-60
    start["covariances"] *= 1e-120


def nearly_dependent(rows, _start):
    rows[:, 3] = rows[:, 0] + 1e-3 * rows[:, 3]


def tight(rows, start):
    rows[::4] = 5 + 1e-4 * rows[::4]
    start["means"][0] = 5
    start["covariances"] *= 0.5


@each_form
@each_precision
@pytest.mark.parametrize("spoil", [offset, far_apart, poor_start, outliers, tiny, nearly_dependent, tight])
def test_hard_data_costs_no_accuracy(form, precision, spoil):
    rows, centres = correlated(2000, 6, 4, apart=1)
    start = start_near(form, centres)
    spoil(rows, start)
    found = train(form, rows, start, 4, f"--precision {precision} --variance-floor 0")
    assert_same_mixture(form, found, em(form, rows, start, 4), 2e-4 if precision == "single" else 1e-7)


@each_form
@each_precision
def test_an_enormous_outlier_gets_a_score_and_spoils_no_other(form, precision):
    rows, centres = correlated(300, 7)
    model = train(form, rows, start_near(form, centres), 1, f"--precision {precision}")
    rows[::20] *= np.logspace(2, 90, 15)[:, None]
    np.save("rows.npy", rows)
    succeed("predict model.h5 rows.npy -o rows.h5")
    expected = expect(form, rows, model)[0]
    np.testing.assert_allclose(read("rows.h5")["log_likelihood"], expected, rtol=TOLERANCE[precision])


def singular_rows(kind):
    rows, _ = correlated(12 if kind == "few rows" else 500, 20)
    if kind == "constant column":
        rows[:, 2] = 0.1
    if kind == "dependent column":
        rows[:, 4] = rows[:, 0] - 2 * rows[:, 1]
    return np.repeat(rows[:2], 50, axis=0) if kind == "two points" else rows


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("options", ["", "--precision double", "--variance-floor 0"])
@pytest.mark.parametrize("kind", ["constant column", "dependent column", "few rows", "two points"])
def test_singular_data_is_floored_and_reported_once(form, options, kind):
    rows = singular_rows(kind)
    np.save("rows.npy", rows)
    log = succeed(f"gmm rows.npy -k 3 --covariance {form} --iterations 5 {options} -o model.h5").err
    assert log.count("raised a singular") == 1
    model = read("model.h5")
    matrices = matrices_of(form, model)
    np.testing.assert_array_equal(matrices, matrices.transpose(0, 2, 1))
    if "floor" not in options:
        units = 1e-3 * np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
        assert np.linalg.eigvalsh(matrices / np.outer(units, units)).min() == pytest.approx(1, abs=1e-6)
    score = figures("predict model.h5 rows.npy")["log_likelihood"]
    assert score == pytest.approx(expect(form, rows, model)[0].mean(), abs=1e-3)


def test_a_start_that_will_not_factorise_is_floored():
    rows, centres = correlated(300)
    start = start_near("full", centres)
    start["covariances"][1] = 1
    found = train("full", rows, start, 0)
    assert found["log"].count("raised a singular") == 1
    assert np.linalg.eigvalsh(found["covariances"][1]).min() > 0
    np.testing.assert_array_equal(found["covariances"][::2], start["covariances"][::2])


@each_form
def test_a_starved_component_is_reseeded_or_kept(form):
    rows, centres = correlated(1000)
    start = start_near(form, centres)
    start["means"][1] = 1e4
    kept = train(form, rows, start, 3)
    np.testing.assert_array_equal(kept["means"][1], start["means"][1])
    assert "1 of the 3 components are starved" in kept["log"]
    assert "re-seeded" in succeed(f"gmm rows.npy --init start.h5 --covariance {form} -o model.h5").err
    assert read("model.h5")["weights"].min() > 0.05


@pytest.mark.parametrize("form", ["full", "tied"])
def test_too_many_columns_are_refused(form):
    np.save("rows.npy", np.eye(3, 1025))
    refusal(f"gmm rows.npy -k 2 --covariance {form} -o model.h5", "1025 columns", "limit of 1024")
