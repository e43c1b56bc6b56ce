"""`importance` against plain loops: its scores, its permutations and its promises."""

from pathlib import Path

import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, sparse_array, write, write_parts
from permuting import (
    assert_exact,
    drops,
    importance,
    log_likelihoods,
    random_mixture,
    save_centroids,
    save_mixture,
)
from writers import write_zarr2

FORMS = ["diag", "spherical", "full", "tied"]
GROUPS = [[0, 1, 2], [2, 4], [3]]
GROUP_OPTIONS = "--group a=0-2 --group b=4,2 --group c=3"


def any_model(kind, random, components, columns):
    """Saves it, and gives its metric as a score."""
    if kind in FORMS:
        score = save_mixture(*random_mixture(random, components, columns, kind))
        return lambda rows: score(rows).mean()
    centroids = random.normal(size=(components, columns))
    if kind == "cosine":
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)
    score = save_centroids(centroids, kind)
    return lambda rows: score(rows).sum()


@pytest.mark.parametrize("kind", [*FORMS, "euclidean", "cosine"])
@pytest.mark.parametrize("seed", range(2))
def test_whole_series_move_and_the_updated_scores_are_exact(kind, seed):
    random = np.random.default_rng(seed)
    columns, length = random.integers(5, 12), random.integers(1, 50)
    measure = any_model(kind, random, random.integers(2, 20), columns)
    series = (3 * random.normal(size=(4, length, columns))).astype(["f4", "f8"][seed])
    np.save("series.npy", series)
    series = series.astype(float)
    found = assert_exact("series.npy", measure, series)
    baseline = measure(series.reshape(-1, columns))
    assert found[found["metric"]] == pytest.approx(baseline if kind in FORMS else -baseline, rel=1e-7)
    assert found["permuted_by"] == "sample"
    assert_exact(f"series.npy {GROUP_OPTIONS}", measure, series, GROUPS)


@pytest.mark.parametrize("form", ["diag", "full"])
def test_a_permuted_value_can_make_a_hopeless_component_the_best(form):
    """Column 0 is 0 or 1, with the least of variances, so each row starts 1e17 below the other component."""
    random = np.random.default_rng(0)
    means = np.array([[0, 0.5, 7], [1, -0.5, 7], [5, 5, 5]])
    variances = np.array([[1e-18, 1, 2], [1e-18, 3, 1], [1, 1, 1]])
    covariances = variances if form == "diag" else variances[:, None] * np.eye(3)
    score = save_mixture([0.4, 0.6, 0], means, covariances, form)
    rows = np.c_[[0, 1, 0, 1, 1], random.normal(size=5), np.full(5, 7.25)]
    np.save("rows.npy", rows)
    found = assert_exact("rows.npy", lambda rows: score(rows).mean(), rows)
    assert found["importance"][2] == 0


def test_distances_keep_their_precision_far_from_the_origin_and_from_one_another():
    random = np.random.default_rng(1)
    centroids = np.array([[1e9, 0, 1e8], [-1e9, 1, 1e8]])
    score = save_centroids(centroids)
    rows = centroids[[0, 1, 0, 1, 1]] + random.normal(size=(5, 3))
    np.save("rows.npy", rows)
    assert_exact("rows.npy", lambda rows: score(rows).sum(), rows)


def test_a_cosine_row_may_lose_its_only_value():
    score = save_centroids(np.array([[0.6, 0.8, 0], [0, 0.6, -0.8]]), "cosine")
    rows = np.array([[0.1, 0, 0], [0, 1e9, 0.3], [0, 0, 0], [0, 0, -0.7], [1, 2, 3]])
    np.save("rows.npy", rows)
    assert_exact("rows.npy", lambda rows: score(rows).sum(), rows)


def test_a_series_may_be_longer_than_a_block():
    random = np.random.default_rng(2)
    score = save_centroids(random.normal(size=(2, 64)))
    series = random.normal(size=(3, 17_000, 64)).astype("f4")
    np.save("series.npy", series)
    groups = [[5], [60, 61]]
    assert_exact(
        "series.npy --group a=5 --group b=60-61", lambda rows: score(rows).sum(), series * 1.0, groups
    )


def test_mean_and_deviation_are_those_of_uniform_permutations():
    random = np.random.default_rng(3)
    mixture = random_mixture(random, 3, 3, "diag")
    score = save_mixture(*mixture)
    rows = np.repeat(mixture[1], 40, axis=0) + random.normal(size=(120, 3))
    write_parts("parts", np.split(rows, [7, 7, 90]))
    found = importance("parts --repeats 500")
    plain = np.array(
        [drops(lambda rows: score(rows).mean(), rows, random.permutation(120)) for _ in range(500)]
    )
    assert found["permuted_by"] == "row"
    assert (np.abs(found["importance"] - plain.mean(axis=0)) < 4 * plain.std(axis=0) / np.sqrt(250)).all()
    np.testing.assert_allclose(found["std"], plain.std(axis=0), rtol=0.2)


@pytest.mark.parametrize("shape", [(200_003, 4), (1_100_003, 16), (1031, 1100, 16)])
@pytest.mark.parametrize("pattern", ["sorted", "alternating"])
def test_packets_mix_all_of_the_data_and_lose_no_row(shape, pattern):
    """Columns 0 and 1 are the label. Only a lost row could change what the others add to the inertia."""
    random = np.random.default_rng(4)
    rows = random.standard_normal(shape, "f4")
    labels = np.arange(shape[0]) >= shape[0] / 2 if pattern == "sorted" else np.arange(shape[0]) % 2
    rows[..., :2] = labels.reshape(-1, *[1] * (len(shape) - 1))
    np.save("rows.npy", rows)
    centroids = np.zeros((2, shape[-1]))
    centroids[1, :2] = 1
    save_centroids(centroids)
    found = importance("rows.npy --repeats 3 --group label=0 --group noise=2,3")
    mixed = found["importance"][0] / found["rows"]
    assert mixed == pytest.approx(0.5, abs=0.04 if len(shape) == 3 else 0.02)
    assert abs(found["importance"][1]) < 1e-5


def labelled_series(classes, count=4):
    """Trains a classifier. Gives series, their rows' labels, and the joint log-likelihoods of rows."""
    random = np.random.default_rng(classes)
    labels = np.arange(count) % classes
    series = random.normal(size=(count, 45, 5)) + 0.7 * random.normal(size=(classes, 1, 5))[labels]
    np.save("series.npy", series)
    np.save("labels.npy", labels)
    figures("gmm series.npy --labels labels.npy --per-label -k 2 --iterations 3 -o model.h5")
    model = read("model.h5")

    def joint(rows):
        parts = zip(model["weights"], model["means"], model["covariances"], strict=True)
        return np.array([log_likelihoods(rows, *part) for part in parts]).T + np.log(model["priors"])

    return series, np.repeat(labels, 45), joint


def class_metric(metric, joint, labels):
    logs = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
    if metric == "log-loss":
        return np.maximum(logs[np.arange(len(labels)), labels], np.log(2.0**-52)).mean()
    if metric == "accuracy":
        return (joint.argmax(axis=1) == labels).mean()
    areas = []
    for label in range(joint.shape[1]):
        odds = joint[:, label] - np.logaddexp.reduce(np.delete(joint, label, axis=1), axis=1)
        areas.append((odds[labels == label, None] > odds[labels != label]).mean())
    return np.mean(areas)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifiers_metrics_are_exact_and_those_of_predict(classes):
    series, labels, joint = labelled_series(classes)
    predicted = figures("predict model.h5 series.npy --labels labels.npy --precision double")
    for metric in "log-loss", "accuracy", "auc":
        found = assert_exact(
            f"series.npy --labels labels.npy --metric {metric}",
            lambda rows, metric=metric: class_metric(metric, joint(rows), labels),
            series,
        )
        assert found[found["metric"]] == pytest.approx(predicted[found["metric"]], abs=1e-6)


def test_rows_with_unknown_labels_only_give_their_values():
    series, labels, joint = labelled_series(2)
    np.save("other.npy", [0, 1, 9, 1])
    known = np.repeat([True, True, False, True], 45)
    assert_exact(
        "series.npy --labels other.npy",
        lambda rows: class_metric("log-loss", joint(rows)[known], labels[known]),
        series,
    )


def test_a_subsample_takes_whole_series():
    random = np.random.default_rng(5)
    any_model("diag", random, 3, 4)
    write("series.h5", random.normal(size=(40, 4, 9)))
    for option, samples in ("10", 10), ("0.5", 20):
        found = importance(f"series.h5 --feature-axis 1 --subsample {option}")
        assert (found["samples"], found["rows"], found["permuted_by"]) == (samples, 9 * samples, "sample")
    same = figures(
        "predict model.h5 series.h5 --feature-axis 1 --subsample 20 --subsample-by sample --precision double"
    )
    assert found["log_likelihood"] == pytest.approx(same["log_likelihood"], rel=1e-7)
    assert importance("series.h5 --feature-axis 1 --subsample 10 --permute-by row")["rows"] == 10


@pytest.mark.parametrize("kind", ["diag", "full", "cosine", "auc"])
def test_the_same_bits_on_any_ranks_threads_and_vectors(kind):
    line = "series.npy --repeats 3"
    if kind == "auc":
        labelled_series(3, 200)
        line += " --labels labels.npy --metric auc"
    else:
        any_model(kind, np.random.default_rng(6), 11, 7)
        np.save("series.npy", 3 * np.random.default_rng(7).normal(size=(3001, 7)))
    importance(f"{line} --threads 1")
    first = Path("out/importance.csv").read_bytes()
    for ranks, threads, bits in (0, 3, "128"), (3, 1, "256"):
        importance(f"{line} --threads {threads}", ranks=ranks, env={"MIXTIDE_VECTOR_BITS": bits})
        assert Path("out/importance.csv").read_bytes() == first
    importance(f"{line} --seed 1")
    assert Path("out/importance.csv").read_bytes() != first


def test_memory_and_chunks_change_neither_the_bits_nor_much_of_the_reading(tmp_path):
    random = np.random.default_rng(8)
    series = random.integers(-99, 99, (2600, 50, 256), "i1").astype("f4")
    any_model("euclidean", random, 2, 256)
    np.save("series.npy", series)
    options = "--repeats 3 --threads 1 --group a=0 --group b=100-103"
    expected = importance(f"series.npy {options}")["importance"]
    # Packets are 10 series. Small chunks are read where they lie, and larger ones are decoded once.
    for chunks, most_reads in ((2, 50, 256), 9), ((64, 50, 128), 7.5):
        store = f"{chunks[0]}.zarr"
        write_zarr2(store, series, chunks)
        line = f"importance model.h5 {store} {options} -o out --memory 100M"
        found, peak = measured(line, env={"TMPDIR": str(tmp_path)})
        assert found["importance"] == expected
        assert peak <= 100 * MIB < series.nbytes
        assert found["bytes_read"] < most_reads * series.nbytes
    found = importance(f"{store} {options} --memory 400M")
    assert found["importance"] == expected
    assert found["bytes_read"] < 1.1 * series.nbytes


def test_the_report_of_a_search_is_kept_and_the_reverse():
    np.save("rows.npy", np.random.default_rng(0).normal(size=(200, 3)))
    figures("select rows.npy -k 1-2 -o search")
    page = Path("search/report.html").read_bytes()
    refusal("importance search/best.h5 rows.npy -o search", "report.html", "mixtide select", status=2)
    assert Path("search/report.html").read_bytes() == page
    Path("search/report.html").unlink()
    for _ in range(2):
        figures("importance search/best.h5 rows.npy -o search")
    refusal("select rows.npy -k 1-2 -o search", "report.html", "mixtide importance", status=2)


def test_one_series_may_be_larger_than_memory():
    save_centroids(np.ones((1, 64)))
    sparse_array("series.npy", (2, 300_000, 64), "<f4")
    found, peak = measured("importance model.h5 series.npy --group a=0 --repeats 1 --memory 64M -o out")
    assert (found["permuted_by"], found["inertia"]) == ("sample", 600_000 * 64)
    assert peak <= 64 * MIB


def test_summaries_for_the_auc_take_turns_when_memory_is_short():
    random = np.random.default_rng(9)
    labels = np.arange(20_000) // 10_000
    np.save("rows.npy", random.normal(size=(20_000, 64)) + 0.2 * labels[:, None])
    np.save("labels.npy", labels)
    figures("gmm rows.npy --labels labels.npy --per-label -k 1 --iterations 1 -o model.h5")
    line = "rows.npy --labels labels.npy --metric auc --repeats 1 --threads 2"
    ample = importance(f"{line} --memory 400M")
    short, peak = measured(f"importance model.h5 {line} --memory 80M -o out")
    assert short["importance"] == ample["importance"]
    assert peak <= 80 * MIB
    assert 0 < short["auc_error"] < 1e-3
