"""Real speech, and parity with Bob. All of it needs the reference data."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import figures, read, write, write_parts

REFERENCE = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", ""))
BOB = REFERENCE / "bob" / "generated"
pytestmark = pytest.mark.skipif(not BOB.is_dir(), reason="MIXTIDE_REFERENCE_DATA does not name the data")


def assert_matches(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(actual - expected).max() <= 1e-9 * max(1, np.abs(expected).max())


def assert_mixture_matches(case):
    model, bob = read("gmm.h5"), read(BOB / "gmm_ml.h5")
    names = {"means": "means", "covariances": "variances", "weights": "weights", "history": "avg_loglik"}
    for ours, theirs in names.items():
        assert_matches(model[ours], bob[f"{case}/{theirs}"])


@pytest.fixture
def corpus():
    corpus = read(BOB / "corpus.h5")
    write_parts("train", np.split(corpus["train/frames"], corpus["train/offsets"][1:-1]))
    np.save("centroids.npy", corpus["init_centroids"])
    return corpus


def test_a_ubm_on_real_speech_is_as_good_as_bobs():
    Path("speech").symlink_to(REFERENCE / "speech")
    data = "speech/train.csv --root speech/features --extension .h5"
    options = (
        "-k 256 --kmeans-iterations 25 --iterations 25 --tolerance 0 --variance-floor 5e-4 --no-relocate"
    )
    trained = figures(f"gmm {data} {options} -o ubm.h5", ranks=2)
    assert (trained["samples"], trained["rows"], trained["columns"]) == (185, 137_443, 60)
    assert (trained["ranks"], trained["iterations"]) == (2, 25)
    assert trained["log_likelihood"] >= -75.20
    assert figures(f"predict ubm.h5 {data}")["log_likelihood"] == trained["log_likelihood"]
    exact = figures(f"predict ubm.h5 {data} --precision double")["log_likelihood"]
    assert exact == pytest.approx(trained["log_likelihood"], abs=1e-4)


@pytest.mark.parametrize(("case", "iterations"), [("iter1", 1), ("iter5", 5), ("converged", 100)])
def test_kmeans_matches_bob(corpus, case, iterations):
    trained = figures(f"kmeans train --init centroids.npy --iterations {iterations} -o kmeans.h5")
    model, bob = read("kmeans.h5"), read(BOB / "kmeans.h5")
    assert trained["iterations"] == bob[f"{case}/iterations"]
    assert trained["converged"] == (case == "converged")
    assert_matches(model["centroids"], bob[f"{case}/centroids"])
    assert_matches(model["counts"] / trained["rows"], bob[f"{case}/weights"])
    assert_matches(model["history"][-1] / trained["rows"], bob[f"{case}/mean_sq_distance"])
    figures("predict kmeans.h5 train -o labels.h5")
    assert np.array_equal(read("labels.h5")["assignments"], bob[f"{case}/labels"])


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("step1", "--iterations 1 --variance-floor 5e-4"),
        ("step10", "--iterations 10 --variance-floor 5e-4"),
        ("converged", "--iterations 13 --variance-floor 5e-4"),
        ("means_only10", "--iterations 10 --variance-floor 5e-4 --update means"),
        ("floor10", "--iterations 10 --variance-floor 0.6"),
    ],
)
def test_em_matches_bob(corpus, case, options):
    start = read(BOB / "kmeans.h5")
    # Bob floors the variances of its start; mixtide takes a given mixture as it is.
    variances = np.maximum(start["iter5/variances"], 0.6 if case == "floor10" else 5e-4)
    write("start.h5", weights=start["iter5/weights"], means=start["iter5/centroids"], covariances=variances)
    figures(f"gmm train --init start.h5 {options} --tolerance 0 --precision double -o gmm.h5")
    assert_mixture_matches(case)


def test_kmeans_then_em_matches_bob_under_mpirun(corpus):
    options = "--kmeans-iterations 5 --iterations 10 --tolerance 0 --variance-floor 5e-4 --precision double"
    figures(f"gmm train --init centroids.npy {options} -o gmm.h5", ranks=2)
    assert_mixture_matches("step10")


def test_bobs_own_file_scores_frames_as_bob_does(corpus):
    np.save("probe.npy", corpus["probe/frames"][: corpus["probe/offsets"][1]])
    figures(["gmm", "train", "--init", BOB / "ubm.h5", "--iterations", 0, "-o", "ubm.h5"])
    figures("predict ubm.h5 probe.npy --precision double -o scores.h5")
    assert_matches(read("scores.h5")["log_likelihood"], read(BOB / "stats.h5")["probe0_frame_loglik"])


@pytest.mark.parametrize("path", sorted(REFERENCE.glob("formats/hdf5/*.h5")), ids=lambda path: path.name)
def test_each_kind_of_hdf5_file_reads_as_in_h5py(path):
    arrays = [values for values in read(path).values() if values.dtype.kind in "fi"]
    rows = np.concatenate([values.reshape(-1, 5) for values in arrays]).astype(float)
    dataset = ["--dataset", "corpus/*/mfcc"] if path.name == "nested.h5" else []
    scan = figures(["scan", path, "--stats", *dataset])
    assert scan["rows"] == 352
    assert_matches(scan["mean"], rows.mean(axis=0))
    assert_matches(scan["variance"], rows.var(axis=0))
