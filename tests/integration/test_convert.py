"""Bob's files are read wherever ours are, and `convert` goes both ways without changing a value."""

import os
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, read, refusal, succeed, write

BOB = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "/none")) / "bob"
needs_reference = pytest.mark.skipif(not BOB.is_dir(), reason="MIXTIDE_REFERENCE_DATA is not set")
RANDOM = np.random.default_rng(0)


def bob_gmm(path, k=3, d=2, **changes):
    parts = {"means": RANDOM.normal(size=(k, d)), "variances": 1 + RANDOM.random((k, d))} | changes
    write(path, weights=np.full(k, 1 / k), **{f"gaussians/{name}": one for name, one in parts.items()})
    return parts


def bob_statistics(path, k=3, d=2, **changes):
    parts = {"n_gaussians": k, "n_features": d, "T": 7, "log_likelihood": -3.5, "n": RANDOM.random(k)}
    write(path, **parts | {"sumPx": RANDOM.normal(size=(k, d)), "sumPxx": RANDOM.random((k, d))} | changes)


def assert_same(ours, theirs, but=()):
    """The same datasets, with the same shapes and types, and the same values unless named."""
    with h5py.File(ours) as one, h5py.File(theirs) as other:
        assert read(ours).keys() == read(theirs).keys()
        for name in read(theirs):
            assert (one[name].shape, one[name].dtype) == (other[name].shape, other[name].dtype), name
            assert name in but or np.array_equal(one[name][()], other[name][()]), name


@needs_reference
def test_bobs_mixtures_are_models():
    shutil.copy(BOB / "generated/ubm.h5", ".")
    probes = read(BOB / "generated/corpus.h5")
    write("probe.h5", probes["probe/frames"][: probes["probe/offsets"][1]])
    succeed("predict ubm.h5 probe.h5 -o out.h5")
    expected = read(BOB / "generated/stats.h5")["probe0_frame_loglik"]
    np.testing.assert_allclose(read("out.h5")["log_likelihood"], expected, rtol=1e-12)
    assert figures("info ubm.h5")["components"] == 8

    succeed("convert ubm.h5 -o ours.h5 --to mixtide")
    succeed("convert ours.h5 -o back.h5 --to bob")
    assert_same(
        "back.h5",
        "ubm.h5",
        but=["max_fitting_steps", "convergence_threshold", "gaussians/variance_thresholds"],
    )

    succeed(["convert", BOB / "upstream_em/gmm_ML_legacy.hdf5", "-o", "legacy.h5", "--to", "bob"])
    for name in "weights", "gaussians/means", "gaussians/variances":
        assert np.array_equal(read("legacy.h5")[name], read(BOB / "upstream_em/gmm_ML.hdf5")[name])


@needs_reference
@pytest.mark.parametrize(
    ("given", "current"),
    [
        ("generated/stats_probe0.h5", "generated/stats_probe0.h5"),
        ("generated/stats_probe0_legacy.h5", "generated/stats_probe0.h5"),
        ("upstream_em/stats_legacy.hdf5", "upstream_em/stats.hdf5"),
    ],
)
def test_bobs_statistics_come_back_as_bob_writes_them(given, current):
    assert figures(["info", BOB / given])["kind"] == "statistics"
    succeed(["convert", BOB / given, "-o", "ours.h5"])
    assert np.array_equal(read("ours.h5")["first"][0], read(BOB / current)["sumPx"])
    succeed("convert ours.h5 -o back.h5 --to bob")
    assert_same("back.h5", BOB / current)


@needs_reference
def test_bobs_references_become_speakers():
    references = BOB / "experiment/expected/biometric_references"
    enrolment = BOB / "experiment/protocols/dense/dev/for_enrolling.csv"
    assert "--subjects" in succeed(["convert", references, "-o", "unlabelled.h5"]).err
    succeed(["convert", references, "--subjects", enrolment, "-o", "speakers.h5"])
    speakers = read("speakers.h5")
    assert list(speakers["names"]) == list(read("unlabelled.h5")["names"]) == [b"m%d" % i for i in range(5)]
    assert list(speakers["labels"]) == [b"s%d" % i for i in range(5)]
    assert np.array_equal(speakers["means"][3], read(references / "template_m3.h5")["gaussians/means"])
    assert figures("info speakers.h5")["speakers"] == 5
    probes = [
        enrolment.with_name("for_probing.csv"),
        "--root",
        BOB / "experiment/extractor",
        "--extension",
        ".h5",
    ]
    succeed(["score", BOB / "generated/ubm.h5", "speakers.h5", *probes, "-o", "scores.csv"])
    ours, bobs = (
        np.loadtxt(file, dtype=str, delimiter=",")
        for file in ("scores.csv", BOB / "experiment/expected/scores-dev-dense.csv")
    )
    assert np.array_equal(ours[:, :4], bobs[:, :4])
    np.testing.assert_allclose(ours[1:, 4].astype(float), bobs[1:, 4].astype(float), rtol=0, atol=1e-9)
    succeed("convert speakers.h5 -o back --to bob")
    for file in references.iterdir():
        assert_same(f"back/{file.name}", file, but=["convergence_threshold", "gaussians/variance_thresholds"])


@pytest.mark.parametrize(("k", "d"), [(3, 2), (1, 1)])
def test_many_statistics_keep_their_names_and_labels_and_stay_in_the_folder(k, d):
    keys = ["a/b.wav", "../../up", "/root", "-x é", "q,r"]
    for index in range(5):
        bob_statistics(f"in/{index}.h5", k, d, T=index)
    rows = "".join(f"{index};{key};s{index}\r\n" for index, key in enumerate(keys))
    Path("in/list.csv").write_text("\ufeffPath;Key;Speaker\r\n" + rows)
    assert figures("convert in/list.csv -o ours.h5", ranks=2)["samples"] == 5
    assert figures("info ours.h5")["samples"] == 5
    succeed("convert ours.h5 -o deep/out --to bob", ranks=2)
    names = ["a/b.wav", "_up_/_up_/up", "_root_/root", "-x é", "q,r"]
    for index, name in enumerate(names):
        assert_same(f"deep/out/{name}.h5", f"in/{index}.h5")
    assert len(list(Path().rglob("*.h5"))) == 11
    succeed("convert deep/out/converted.csv -o again.h5")
    for name in "first", "rows", "labels":
        assert np.array_equal(read("again.h5")[name], read("ours.h5")[name])
    assert list(read("again.h5")["labels"]) == [b"s%d" % i for i in range(5)]
    succeed("convert deep/out -o folder.h5")
    assert sorted(key.decode() for key in read("folder.h5")["keys"]) == sorted(names)


@pytest.mark.parametrize("thresholds", [1.5, [1.2, 1.8], 1 + RANDOM.random((3, 2))])
def test_variances_are_floored_as_bob_does_on_loading(thresholds):
    parts = bob_gmm("bob.h5", variance_thresholds=thresholds)
    succeed("convert bob.h5 -o ours.h5")
    assert np.array_equal(read("ours.h5")["covariances"], np.maximum(parts["variances"], thresholds))


def test_a_pickle_gets_the_way_out():
    Path("algorithm_trainer").write_bytes(pickle.dumps({"means": 1}))
    write("a.h5", RANDOM.normal(size=(9, 2)))
    for line in "info {}", "convert {} -o o.h5", "predict {} a.h5", "gmm a.h5 --init ./{} -o o.h5":
        refusal(line.format("algorithm_trainer"), "pickle", ".save('ubm.h5')")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: bob_statistics(path, k=4), "4 components"),
        (lambda path: bob_statistics(path, sumPx=np.zeros((2, 3))), "/sumPx"),
        (lambda path: bob_statistics(path, n=[1, np.nan, 1]), "NaN"),
        (lambda path: bob_statistics(path, n=[1, -1, 1]), "negative"),
        (lambda path: bob_statistics(path, T=-1), "/T"),
        (lambda path: bob_statistics(path, n_gaussians=10**9), "1 to 65536"),
        (lambda path: Path(path).write_bytes(Path("in/a.h5").read_bytes()[:999]), "truncated"),
        (bob_gmm, "no GMMStats"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(spoil, cause):
    bob_statistics("in/a.h5")
    spoil("in/b.h5")
    refusal("convert in -o out.h5", "in/b.h5", cause)


def test_impossible_conversions_are_refused():
    for name in "template_a", "template_b":
        bob_gmm(f"in/{name}.h5")
    succeed("convert in -o speakers.h5")
    refusal("convert in -o in/template_b.h5", "overwrite an input", status=2)
    refusal("convert in/template_a.h5 -o in/template_a.h5", "overwrite an input", status=2)
    refusal("convert in -o out --to bob", "--to mixtide", status=2)
    refusal("convert speakers.h5 -o out", "--to bob", status=2)
    refusal("convert speakers.h5 -o in/template_a.h5 --to bob", "not a folder", status=2)
    refusal("convert in in -o out.h5", "would both be the speaker")
    refusal("convert none.h5 -o out.h5", "none.h5", ranks=2)
    Path("enroll.csv").write_text("path,subject_id,template_id\nx,s,a\ny,t,c\n")
    refusal("convert in --subjects enroll.csv -o out.h5", "in/template_c.h5")
    bob_gmm("in/template_c.h5", variances=np.zeros((3, 2)))
    refusal("convert in -o out.h5", "in/template_c.h5", "variance")

    bob_statistics("s.h5")
    refusal("predict s.h5 in", "statistics, not a model")
    succeed("convert s.h5 s.h5 -o twice.h5")
    refusal("convert twice.h5 -o out --to bob", "would both be written to out/s.h5")
    write("a.h5", RANDOM.normal(size=(9, 2)))
    succeed("kmeans a.h5 -k 2 -o k.h5")
    refusal("convert k.h5 -o out.h5 --to bob", "k-means", "--init")
    succeed("convert speakers.h5 -o out --to bob --dry-run")
    assert not Path("out").exists()


def test_the_front_end_survives_and_guards_a_start():
    for name, settings in ("a.h5", "filters=24"), ("b.h5", "filters=20"):
        write(name, RANDOM.normal(size=(40, 2)))
        with h5py.File(name, "a") as file:
            file.attrs["front_end"] = settings
    succeed("gmm a.h5 -k 2 -o ours.h5")
    succeed("convert ours.h5 -o bob.h5 --to bob")
    for model in "ours.h5", "bob.h5":
        refusal(f"gmm b.h5 --init {model} -o out.h5", model, "filters is 20 instead of 24")
