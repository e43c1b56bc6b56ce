"""Models of every covariance and metric: their files, their criteria, and the commands that take them."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, measured, read, refusal, run, succeed, write
from mixtures import FORMS, log_likelihoods, matrices, random_mixture, write_model


def save_rows(count=300, columns=4):
    rows = 3 * np.random.default_rng(1).normal(size=(count, columns))
    np.save("x.npy", rows)
    return rows


def form_of_start(options=""):
    succeed(f"gmm x.npy --init start.h5 --iterations 0 -o model.h5 {options}")
    with h5py.File("model.h5") as file:
        return file.attrs["covariance"]


@pytest.mark.parametrize(("form", "spreads"), list(zip(FORMS, [12, 30, 10, 3], strict=True)))
def test_bare_datasets_become_a_model_with_the_same_values_and_its_criteria(form, spreads):
    rows, model = save_rows(), random_mixture(form)
    write("start.h5", **model)
    trained = figures("gmm x.npy --init start.h5 --iterations 0 --precision double -o model.h5", ranks=2)
    for name, values in model.items():
        np.testing.assert_allclose(read("model.h5")[name], values, rtol=1e-14)
    info = figures("info model.h5")
    variances = np.einsum("kdd->kd", matrices(form, model))
    assert info["covariance"] == form
    assert [info["min_variance"], info["max_variance"]] == [variances.min(), variances.max()]
    succeed("convert model.h5 -o copy.h5")
    assert Path("copy.h5").read_bytes() == Path("model.h5").read_bytes()

    weights = np.arange(len(rows)) % 4.0
    np.save("w.npy", weights)
    weighted = figures("predict model.h5 x.npy --row-weights w.npy")
    assert weighted["weight"] == weights.sum()
    for found, counts in [(trained, np.ones(len(rows))), (weighted, weights)]:
        deviance, parameters = -2 * counts @ log_likelihoods(form, model, rows), 2 + 12 + spreads
        assert found["aic"] == pytest.approx(deviance + 2 * parameters, rel=1e-10)
        assert found["bic"] == pytest.approx(deviance + np.log(counts.sum()) * parameters, rel=1e-10)


def test_as_many_components_as_columns():
    save_rows(columns=2)
    parts = {"weights": [0.5, 0.5], "means": np.eye(2)}
    for form, values in [("diag", [[2, 1], [3, 2]]), ("diag", np.ones((2, 2))), ("tied", np.eye(2))]:
        write("start.h5", **parts, covariances=values)
        assert form_of_start() == form
    either = [[2.0, 1], [1, 2]]
    write("start.h5", **parts, variances=either)
    assert form_of_start() == "diag"
    write("start.h5", **parts, covariances=either)
    refusal("gmm x.npy --init start.h5 -o out.h5", "start.h5", "attribute `covariance`")
    for form in ("diag", "tied"):
        assert form_of_start(f"--covariance {form}") == form
        assert read("model.h5")["covariances"].tolist() == either
    with h5py.File("start.h5", "r+") as file:
        file.attrs["covariance"] = "tied"
    assert form_of_start() == "tied"


def test_faulty_covariances_are_named():
    model = random_mixture("full", columns=2)
    indefinite = [([[1, big], [big, 1]], "positive semidefinite") for big in (2, 1e200)]
    for matrix, cause in [([[1, 0.5], [0.1, 1]], "symmetric"), *indefinite]:
        model["covariances"][1] = matrix
        write_model("model.h5", "full", model)
        refusal("info model.h5", "model.h5", "component 1", cause)
    model["covariances"][1] = 1
    write_model("model.h5", "full", model)
    assert "singular" in succeed("sample model.h5 -n 10 -o rows.h5").err
    refusal("convert model.h5 --to kaldi -o model.ubm", "component 1", "--regularization")
    write_model("model.h5", "tied", model)
    refusal("info model.h5", "/covariances", "(3, 2, 2)", "(2, 2)")
    write_model("model.h5", "banded", model)
    refusal("info model.h5", "'banded'", "spherical")
    write("start.h5", **model | {"covariances": np.ones((3, 5))})
    refusal("gmm rows.h5 --init start.h5 -o out.h5", "3 x 5", "3 x 2 x 2 for full")
    with h5py.File("huge.h5", "w") as file:
        for name, shape in [
            ("weights", (2000,)),
            ("means", (2000, 1000)),
            ("covariances", (2000, 1000, 1000)),
        ]:
            file.create_dataset(name, shape, "f8", chunks=True)
    refusal("gmm rows.h5 --init huge.h5 -o out.h5", "huge.h5", "limit")


@pytest.mark.parametrize("form", FORMS)
def test_to_kaldis_formats_and_back(form):
    model = random_mixture(form)
    write_model("model.h5", form, model)
    for name in ("kaldi", "kaldi-text"):
        succeed(f"convert model.h5 --to {name} -o {name}.ubm")
        succeed(f"convert {name}.ubm -o {name}.h5")
    assert Path("kaldi.h5").read_bytes() == Path("kaldi-text.h5").read_bytes()
    refusal("convert model.h5 -o final.UBM", "--to kaldi", status=2)
    back, held = read("kaldi.h5"), "full" if form in ("full", "tied") else "diag"
    np.testing.assert_allclose(matrices(held, back), matrices(form, model), atol=1e-5)
    np.testing.assert_allclose(back["means"], model["means"], atol=1e-5)


def test_kaldis_full_models_as_typed_and_damaged():
    text = "<FullGMM>\r\n<WEIGHTS> [ 1 ]\r\n<MEANS_INVCOVARS> [\r\n 4 5 ]\r\n"
    text += "<INV_COVARS> [\r\n2\r\n1 2 ]\r\n</FullGMM>"
    Path("text.ubm").write_text(text)
    save_rows(columns=2)
    succeed("gmm x.npy --init text.ubm --iterations 0 -o model.h5")
    np.testing.assert_allclose(read("model.h5")["means"], [[1, 2]])
    np.testing.assert_allclose(read("model.h5")["covariances"], np.array([[[2, -1], [-1, 2]]]) / 3)
    succeed("convert text.ubm --to kaldi -o binary.ubm")
    binary, triangle = Path("binary.ubm").read_bytes(), b"FP \4" + struct.pack("<i3f", 2, 2, 1, 2)
    Path("double.ubm").write_bytes(binary.replace(triangle, b"DP \4" + struct.pack("<i3d", 2, 2, 1, 2)))
    assert figures("info double.ubm")["max_variance"] == pytest.approx(2 / 3)
    for contents, cause in [
        (text.replace("1 2 ]", "3 2 ]").encode(), "not positive definite"),
        (text.replace("1 2 ]", "1 ]").encode(), "2 values, not 3"),
        (text.replace("4 5", "1 " * 1000).encode(), "cannot hold"),
        (text.replace("4 5", "1 " * 5000).encode(), "limit of 1024"),
        (binary.replace(triangle, b"FP \4\xff\xff\xff\x7f"), "2147483647 rows, not 2"),
        (binary[:-15], "truncated"),
    ]:
        Path("bad.ubm").write_bytes(contents)
        refusal("info bad.ubm", "bad.ubm", cause)


@pytest.mark.parametrize(
    "command", ["convert model.h5", "convert model.h5 --to kaldi", "sample model.h5 -n 9"]
)
def test_a_large_model_stays_within_its_plan(command):
    write_model("model.h5", "full", random_mixture("full", components=2048, columns=32))
    plan = figures(f"{command} -o out --threads 1 --dry-run")
    assert measured(f"{command} -o out --threads 1")[1] <= sum(one["bytes"] for one in plan["reservations"])


def test_speakers_and_bob_take_a_spherical_mixture_as_a_diagonal_one_and_refuse_matrices():
    succeed("mock data --speakers 2 --utterances 1 --rows 40 --columns 4")
    model = random_mixture("spherical")
    write_model("spherical.h5", "spherical", model)
    write_model("diag.h5", "diag", model | {"covariances": np.outer(model["covariances"], np.ones(4))})
    commands = [
        "stats {0}.h5 data/probe.csv -o {0}.0",
        "enroll {0}.h5 data/enroll.csv --update means,variances --iterations 2 -o {0}.1",
        "score {0}.h5 diag.1 data/probe.csv -o {0}.2",
        "score {0}.h5 diag.1 data/probe.csv --method llr -o {0}.3",
        "convert {0}.h5 --to bob -o {0}.4",
    ]
    for form in ("full", "tied"):
        write_model(f"{form}.h5", form, random_mixture(form))
    for index, command in enumerate(commands):
        for form in ("diag", "spherical"):
            succeed(command.format(form))
        assert Path(f"diag.{index}").read_bytes() == Path(f"spherical.{index}").read_bytes()
        for form in ("full", "tied"):
            refusal(command.format(form), form, "--covariance diag")

    experiment = "run --protocol data --features data -o out --set ubm.iterations=1 --set"
    refusal(f"{experiment} ubm.covariance=tied", "ubm.covariance=diag", status=2)
    refusal(f"{experiment} ubm.init=full.h5", "ubm.covariance=diag", status=2)
    assert figures(f"{experiment} ubm.init=spherical.h5")["failed"] == 0
    assert read("out/ubm.h5")["covariances"].shape == (3,)


def test_cosine_centroids_keep_their_metric_and_start_no_mixture():
    save_rows()
    succeed("kmeans x.npy -k 3 --metric cosine -o cosine.h5")
    succeed("kmeans x.npy --init cosine.h5 -o next.h5", ranks=2)
    assert figures("info next.h5")["metric"] == "cosine"
    refusal("gmm x.npy --init cosine.h5 -o model.h5", "cosine.h5", "--metric euclidean")
    succeed("kmeans x.npy --init cosine.h5 --metric euclidean -o next.h5")
    assert figures("info next.h5")["metric"] == "euclidean"
    succeed("gmm x.npy --init next.h5 -o model.h5")


@pytest.mark.parametrize("command", ["stats m.h5", "enroll m.h5", "score m.h5 s.h5", "split", "features"])
def test_commands_without_a_use_for_weights_refuse_them(command):
    refusal(f"{command} x.npy --row-weights w.npy", "--row-weights", status=2)


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("kmeans", ["--metric cosine", "--no-relocate", "--batch-rows 1024"]),
        ("gmm", ["--covariance tied", "--init split", "--row-weights w.npy"]),
    ],
)
def test_a_checkpoint_is_for_one_choice_of_each_option(command, changes):
    np.save("w.npy", np.ones(len(save_rows(3000))))
    line = f"{command} x.npy -k 3 --iterations 100000000 --tolerance 0 --quiet -o model.h5"
    for limit in (0.3, 2, 10):
        assert run(f"{line} --time-limit {limit}").status == 75
        if Path("model.h5.checkpoint").exists():
            break
    for change in changes:
        refusal(f"{line} {change}", "other data or options", change.split()[0], status=2)
