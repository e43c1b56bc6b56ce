"""The search for the best mixture: against plain formulas, and the same however it runs."""

import csv
import html
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, started, succeed, write
from mixtures import FORMS, log_likelihoods

FILES = ["best.h5", "report.html", "trials.csv"]


def clusters(rows, count=3, columns=4, seed=0, spread=8):
    random = np.random.default_rng(seed)
    which = random.integers(count, size=rows)
    means = spread * np.linalg.qr(random.normal(size=(max(columns, count), count)))[0].T[:, :columns]
    return means[which] + random.normal(size=(rows, columns)), which


def table(folder="out"):
    with open(f"{folder}/trials.csv", newline="") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def outputs(line, **options):
    shutil.rmtree("out", ignore_errors=True)
    found = figures(f"{line} -o out", **options)
    assert sorted(os.listdir("out")) == FILES
    return found, [Path("out", name).read_bytes() for name in FILES]


def rows_trained_on(rows, parameters):
    """BIC and AIC differ by the logarithm of their number."""
    return np.exp((column(rows, "bic") - column(rows, "aic")) / parameters + 2)


@pytest.mark.parametrize("seed", range(6))
def test_recovers_the_number_of_components(seed):
    count = 2 + seed
    np.save("rows.npy", clusters([240, 3000][seed % 2], count, 8, seed)[0])
    found = figures(
        "select rows.npy -k 1-9 --covariance diag,spherical,full --restarts 3 --variance-floor 0.1 -o out"
    )
    assert (found["components"], found["covariance"], found["fits"]) == (count, "spherical", 81)
    assert found["bic"] == pytest.approx(column(table(), "bic").min(), rel=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [133, 5000])
def test_the_table_describes_the_saved_model(form, rows):
    data = clusters(rows, columns=11)[0]
    np.save("rows.npy", data)
    found = figures(f"select rows.npy -k 2,3 --covariance {form} --criterion aic -o out")
    scores = log_likelihoods(form, read("out/best.h5"), data)
    count = found["components"]
    parameters = (
        12 * count - 1 + {"diag": 11 * count, "full": 66 * count, "tied": 66, "spherical": count}[form]
    )
    [row] = [row for row in table() if row["components"] == str(count)]
    assert float(row["score"]) == pytest.approx(2 * parameters - 2 * scores.sum(), rel=1e-6)
    assert float(row["bic"]) == pytest.approx(np.log(rows) * parameters - 2 * scores.sum(), rel=1e-6)
    margin = 1.96 * 2 * np.sqrt(rows) * scores.std(ddof=1)
    assert np.diff(found["interval"]) / 2 == pytest.approx(margin, rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_few_rows_take_the_steps_of_ordinary_training(seed):
    random = np.random.default_rng(seed)
    rows, columns, count = random.integers(30, 257), random.integers(1, 70), random.integers(1, 7)
    data = clusters(rows, 3, columns, seed, 3)[0] + 1000 * (seed % 3 == 0)
    np.save("rows.npy", data.astype([np.float32, np.float64][seed % 2]))
    fit = f"rows.npy -k {count} --init random --no-relocate --iterations 4 --tolerance 0 --precision double"
    _, first = outputs(f"select {fit}")
    succeed(f"gmm {fit} -o plain.h5")
    for name, values in read("plain.h5").items():
        np.testing.assert_allclose(read("out/best.h5")[name], values, rtol=1e-6, atol=1e-9)
    assert outputs(f"select {fit}", env={"MIXTIDE_VECTOR_BITS": ["128", "256"][seed // 4]})[1] == first


def test_a_fit_has_the_bits_of_gmm():
    np.save("rows.npy", clusters(9000, spread=3)[0])
    fit = "rows.npy -k 4 --seed 5 --holdout 0.2 --patience 2 --tolerance 0 --iterations 30"
    found, plain = figures(f"select {fit} -o out"), figures(f"gmm {fit} -o plain.h5")
    for name, values in read("plain.h5").items():
        np.testing.assert_array_equal(read("out/best.h5")[name], values)
    assert found["holdout_log_likelihood"] == pytest.approx(plain["holdout_log_likelihood"], rel=1e-12)
    [row] = table()
    assert (int(row["iterations"]), int(row["best_iteration"])) == (
        plain["iterations"],
        plain["best_iteration"],
    )
    assert plain["iterations"] < 30


def test_leaving_one_out_equals_the_formula():
    data = clusters(40)[0]
    np.save("rows.npy", data)
    found = figures("select rows.npy -k 1 --folds 40 -o out")
    expected = []
    for index, row in enumerate(data):
        rest = np.delete(data, index, axis=0)
        expected.append(
            -np.sum((row - rest.mean(0)) ** 2 / rest.var(0) + np.log(2 * np.pi * rest.var(0))) / 2
        )
    np.testing.assert_allclose(np.sort(column(table(), "score")), np.sort(expected), rtol=1e-10)
    margin = 2.0227 * np.std(expected, ddof=1) / np.sqrt(40)
    np.testing.assert_allclose(found["interval"], np.mean(expected) + margin * np.array([-1, 1]), rtol=1e-4)
    np.testing.assert_allclose(read("out/best.h5")["means"][0], data.mean(0))


@pytest.mark.parametrize("rows", [100, 20_000])
@pytest.mark.parametrize("way", ["--folds 5", "--bootstrap 30"])
def test_labels_stratify_the_resamples(rows, way):
    """The one column is the label, so a fit's likelihood tells the labels' shares."""
    labels = np.random.default_rng(0).permutation(rows) < rows // 5
    np.save("rows.npy", labels[:, None].astype(float))
    np.save("labels.npy", labels.astype(int))
    line = f"select rows.npy -k 1 {way} --precision double -o out"
    succeed(f"{line} --labels labels.npy")
    variances = np.exp(-2 * column(table(), "log_likelihood") - 1) / (2 * np.pi)
    np.testing.assert_allclose(variances, 0.16, rtol=1e-9)
    np.testing.assert_allclose(rows_trained_on(table(), 2), rows * (0.8 if "folds" in way else 1), rtol=1e-6)
    succeed(line)
    assert np.ptp(column(table(), "log_likelihood")) > 1e-4


@pytest.mark.parametrize("rows", [200, 6000])
def test_a_bootstrap_has_the_spread_of_the_estimate(rows):
    data = np.sort(np.random.default_rng(1).normal(size=(rows, 1)), axis=0)
    data = (data - data.mean()) / data.std()
    np.save("rows.npy", data)
    succeed("select rows.npy -k 1 --bootstrap 400 --iterations 1 --kmeans-iterations 1 -o out")
    assert column(table(), "log_likelihood").std() == pytest.approx(
        np.std(data**2) / 2 / np.sqrt(rows), rel=0.15
    )


def test_resamples_take_whole_samples_or_labels():
    random = np.random.default_rng(0)
    for index in range(12):
        write(f"{index}.h5", random.normal(size=(2**index, 2)))
    Path("list.csv").write_text(
        "path,speaker\n" + "".join(f"{index}.h5,s{index % 3}\n" for index in range(12))
    )

    def held_out(options):
        succeed(f"select list.csv -k 1 --folds 3 {options} -o out")
        masks = 4095 - np.rint(rows_trained_on(table(), 4)).astype(int)
        return [[index for index in range(12) if mask >> index & 1] for mask in masks]

    folds = held_out("")
    assert sorted(index for fold in folds for index in fold) == list(range(12))
    assert all(len(fold) == 4 and len({index % 3 for index in fold}) == 3 for fold in folds)
    assert sorted(held_out("--resample-by label")) == [list(range(first, 12, 3)) for first in range(3)]
    assert held_out("--split-seed 1") != folds


@pytest.mark.parametrize("rows", [200, 12_000])
def test_auc_chooses_a_classifier(rows):
    random = np.random.default_rng(0)
    corners = random.choice([-1, 1], size=(rows, 2))
    data, labels = corners + 0.5 * random.normal(size=(rows, 2)), (corners[:, 0] == corners[:, 1]).astype(int)
    np.save("rows.npy", data)
    np.save("labels.npy", labels)
    view = "rows.npy --labels labels.npy --holdout 0.3"
    found = figures(f"select {view} -k 1,2 --criterion auc --restarts 2 -o out")
    assert found["components"] == 2
    assert found["interval"][0] < found["score"] == found["holdout_auc"] > 0.95
    assert float(table()[0]["auc"]) < 0.8
    predicted = figures(f"predict out/best.h5 {view} --part holdout")
    assert found["score"] == pytest.approx(predicted["auc"], abs=1e-4)
    found = figures("select rows.npy --labels labels.npy -k 1,2 --criterion auc --patience 2 -o out")
    assert (found["components"], found["fits"]) == (2, 10)


def test_pruning_gives_more_resamples_to_the_better():
    np.save("rows.npy", clusters(200)[0])
    line = "select rows.npy -k 1-8 --folds 8"
    whole, pruned = figures(f"{line} -o whole"), figures(f"{line} --prune -o out")
    assert pruned["components"] == whole["components"]
    assert pruned["fits"] == 8 * 2 + 4 * 2 + 2 * 4
    rows = table()
    assert all(row | {"status": "complete"} in table("whole") for row in rows)
    first = {
        k: column([row for row in rows[:16] if row["components"] == k], "score").mean() for k in "12345678"
    }
    assert {row["components"] for row in rows[16:]} == set(sorted(first, key=first.get)[4:])
    assert len({row["components"] for row in rows if row["status"] == "complete"}) == 2


@pytest.mark.parametrize("rows", [200, 2000])
def test_a_fit_that_outlasts_pruning_ends_as_without(rows):
    np.save("rows.npy", clusters(rows, spread=4)[0])
    line = "select rows.npy -k 1-4 --seed 3,7 --iterations 20 --tolerance 0"
    succeed(f"{line} -o whole")
    succeed(f"{line} --prune -o out")
    assert sorted(column(table(), "iterations")) == [5] * 4 + [10] * 2 + [20] * 2
    assert [row in table("whole") for row in table()] == [row["status"] == "complete" for row in table()]


def test_failed_fits_are_recorded():
    np.save("rows.npy", clusters(20)[0])
    result = succeed("select rows.npy -k 2,19,30 --folds 2 -o out")
    assert "4 of 6 fits failed" in result.err
    assert [row["status"] for row in table()] == ["complete", "failed", "failed"] * 2
    assert "10 row(s) to train on, fewer than the 19 components" in table()[1]["error"]
    assert "20 rows are fewer than the 30" in table()[2]["error"]
    refusal("select rows.npy -k 19 --folds 2 -o other", "no fit succeeded", "fewer than the 19")


def test_a_kernel_that_fails_in_a_shared_pass_fails_one_fit():
    data = np.zeros((70_000, 60), np.float64)
    data[:, 1:] = np.random.default_rng(0).normal(size=(70_000, 59))
    data[60_000, 0] = 1e100
    np.save("rows.npy", data)
    line = "select rows.npy -k 1 --folds 2 --variance-floor 1e-200,1 --iterations 1 --kmeans-iterations 1"
    found, first = outputs(line)
    assert (found["shared_passes"], found["failed_fits"], found["variance_floor"]) == (True, 1, 1)
    assert "row 60000" in "".join(row["error"] for row in table())
    assert outputs(line, ranks=3)[1] == first


SEARCHES = [
    (150, "-k 1-4 --bootstrap 9 --seed 0,1 --prune --covariance diag,tied"),
    (150, "-k 1-4 --restarts 3 --prune --holdout 0.3 --patience 3"),
    (30_000, "-k 2,3 --labels labels.npy --criterion auc --folds 2 --iterations 3 --no-relocate"),
    (30_000, "-k 2-4 --holdout 0.2 --prune --iterations 6 --patience 2"),
]


@pytest.mark.parametrize(("rows", "search"), SEARCHES)
def test_the_same_on_any_ranks_and_threads(rows, search):
    data, which = clusters(rows, spread=3)
    np.save("rows.npy", data)
    np.save("labels.npy", which % 2)
    alone, expected = outputs(f"select rows.npy {search} --threads 1")
    several, found = outputs(f"select rows.npy {search} --threads 3", ranks=3)
    assert found == expected
    assert (alone["shared_passes"], several["shared_passes"]) == (False, rows > 256)
    assert several["concurrent_fits"] > alone["concurrent_fits"]


def test_large_data_is_read_once_for_all_fits_within_the_memory():
    np.save("rows.npy", clusters(400_000, 4, 48)[0].astype(np.float32))
    fit = "--iterations 2 --tolerance 0 --kmeans-iterations 1 --init random --no-relocate"
    fit += " --bootstrap 2 --threads 2"
    found, peak = measured(f"select rows.npy -k 2-5 {fit} --memory 64M -o small")
    assert peak < 64 * MIB
    assert (found["shared_passes"], found["concurrent_fits"]) == (True, 8)
    # The columns; the start, two updates and two scores of all eight fits; and the final fit.
    assert found["bytes_read"] < 12 * os.path.getsize("rows.npy")
    assert outputs(f"select rows.npy -k 2-5 {fit}")[1] == [Path("small", name).read_bytes() for name in FILES]


def interrupt(line, saves, how):
    with started(f"{line} -o out --verbose --checkpoint-every iteration") as process:
        for _ in range(saves):
            while "checkpoint saved" not in process.stderr.readline():
                assert process.poll() is None
        process.send_signal(how)
        process.stderr.read()
        assert process.wait() == (-how if how == signal.SIGKILL else 75)


@pytest.mark.parametrize(
    ("shape", "search"),
    [
        ((100, 6), "-k 1-4 --bootstrap 1200 --prune --threads 64 --iterations 5"),
        ((100, 6), "-k 2-5 --restarts 60 --prune --iterations 40 --tolerance 0 --threads 2"),
        (
            (90_000, 48),
            "-k 2,3 --folds 2 --iterations 12 --tolerance 0 --patience 9 --init random --no-relocate",
        ),
    ],
)
def test_resumes_after_a_kill_to_the_same_files(shape, search):
    np.save("rows.npy", clusters(shape[0], 3, shape[1])[0].astype(np.float32))
    line = f"select rows.npy {search}"
    _, expected = outputs(line)
    shutil.rmtree("out")
    interrupt(line, 12, signal.SIGKILL)
    interrupt(line, 8, signal.SIGTERM)
    refusal(f"{line} --split-seed 1 -o out", "--split-seed: 0 in the checkpoint, 1 now", "--fresh", status=2)
    found = figures(f"{line.replace('--threads 64', '')} -o out", ranks=3)
    assert found["resumed_fits"] >= (0 if found["shared_passes"] else 40)
    assert sorted(os.listdir("out")) == FILES
    assert [Path("out", name).read_bytes() for name in FILES] == expected


def test_memory_does_not_follow_the_number_of_fits():
    np.save("rows.npy", clusters(30)[0])
    line = "select rows.npy -k 1,2 --iterations 2 --threads 2 -o out --bootstrap"
    assert measured(f"{line} 15000")[1] < measured(f"{line} 500")[1] + 2e6


def test_the_report_has_intervals_and_keeps_text_as_text():
    np.save("<b>.npy", clusters(60)[0])
    Path("labels.txt").write_text("<i>\n" * 6 + "=1+1\n" * 54)
    found = figures("select <b>.npy --labels labels.txt -k 1,2,8 --criterion auc --folds 2 -o out")
    page = Path("out/report.html").read_text()
    assert "<b>.npy" not in page and "<i>" not in page
    assert "<b>.npy" in html.unescape(page) and "label <i> has 3 row(s)" in html.unescape(page)
    assert "95 % interval {:.6g} to {:.6g}".format(*found["interval"]) in page


@pytest.mark.parametrize(
    ("options", "message", "status"),
    [
        ("", "-k is missing", 2),
        ("-k 3-2", "rising ranges", 2),
        ("-k 2,,3", "--components", 2),
        ("-k 2 --covariance diag,ful", "full", 2),
        ("-k 2 --folds 2 --bootstrap 2", "not both", 2),
        ("-k 2 --patience 2", "--patience needs", 2),
        ("-k 2 --criterion auc", "needs labels", 2),
        ("-k 1-60000", "beyond the limit", 2),
        ("-k 2 --bootstrap 99999999999", "beyond the limit", 2),
        ("-k 2 --folds 31", "has only 30 rows", 1),
        ("-k 31,32", "fewer than the 31", 1),
        ("-k 2 --memory 8M", "--memory", 1),
    ],
)
def test_refusals(options, message, status):
    np.save("rows.npy", clusters(30)[0])
    refusal(f"select rows.npy {options} -o out", message, status=status)


def test_a_bad_value_ends_the_search():
    data = clusters(30)[0]
    data[7, 2] = np.nan
    np.save("rows.npy", data)
    refusal("select rows.npy -k 2 -o out", "rows.npy: row 7, column 2")


def test_a_few_failed_resamples_do_not_unseat_the_best():
    """Now and then, a resample has too few rows of the rare label for K=4."""
    random = np.random.default_rng(0)
    places = np.r_[random.choice([-6, -2, 2, 6], size=120), -4, -4, 0, 0, 0, 4, 4, 4]
    np.save("rows.npy", places[:, None] + 0.4 * random.normal(size=(128, 1)))
    np.save("labels.npy", np.arange(128) >= 120)
    line = "select rows.npy --labels labels.npy -k 1,4 --criterion auc --bootstrap 200"
    found = figures(f"{line} --variance-floor 0.1 -o out")
    means = {
        k: np.mean([float(row["score"]) for row in table() if row["components"] == k and row["score"]])
        for k in "14"
    }
    assert 0 < found["failed_fits"] < 20
    assert str(found["components"]) == max(means, key=means.get) == "4"


def test_a_column_of_labels_is_no_feature():
    rows, which = clusters(90, count=2, columns=2)
    np.savetxt("table.csv", np.c_[rows, which], delimiter=",", header="x,y,Target", comments="")
    line = "select table.csv --labels table.csv -k 1 --criterion auc -o out"
    refusal(line, "'Target'", "--columns", status=2)
    assert figures(f"{line} --columns 0,1")["columns"] == 2


def test_criteria_on_a_bootstrap_come_with_a_warning():
    np.save("rows.npy", clusters(60)[0])
    assert "repeats rows" in succeed("select rows.npy -k 1,2 --criterion bic --bootstrap 3 -o out").err
