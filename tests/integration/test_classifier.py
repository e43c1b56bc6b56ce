"""gmm --per-label, and predict with its models."""

import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, read, refusal, run, started, succeed, write
from trial_scores import by_sorting

NAMES = np.array(["ash", "birch", "cedar"])
TRAIN = "gmm rows.npy --labels labels.txt --per-label -k 2"


def labelled(count, classes=3, seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(classes, count, p=np.arange(1, classes + 1) / (classes * (classes + 1) / 2))
    centres = random.normal(size=(classes, 2, 4))
    rows = centres[labels, random.integers(2, size=count)] + random.normal(size=(count, 4))
    np.save("rows.npy", rows)
    Path("labels.txt").write_text("".join(f"{name}\n" for name in NAMES[labels]))
    return rows, labels


def joint_log_likelihoods(path, rows):
    model, form = read(path), figures(f"info {path}")["covariance"]
    labels, components, columns = model["means"].shape
    scores = np.empty((len(rows), labels, components))
    for label, k in np.ndindex(labels, components):
        stored = model["covariances"][label] if form == "tied" else model["covariances"][label, k]
        covariance = stored if form in ("full", "tied") else np.eye(columns) * stored
        gaps = rows - model["means"][label, k]
        squares = (gaps * np.linalg.solve(covariance, gaps.T).T).sum(axis=1)
        peak = np.log(model["weights"][label, k]) - np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        scores[:, label, k] = peak - squares / 2
    return np.logaddexp.reduce(scores, axis=2) + np.log(model["priors"])


def assert_measures(found, joint, labels, prefix=""):
    classes = joint.shape[1]
    logs = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
    confusion = np.zeros((classes, classes), int)
    np.add.at(confusion, (labels, joint.argmax(axis=1)), 1)
    assert found[prefix + "confusion"] == confusion.tolist()
    assert found[prefix + "accuracy"] == np.trace(confusion) / len(labels)
    assert found[prefix + "log_loss"] == pytest.approx(
        -logs[np.arange(len(labels)), labels].mean(), rel=1e-10
    )
    each = [by_sorting(logs[:, c], labels == c) for c in range(1 if classes == 2 else 0, classes)]
    for key in "auc", "eer":
        exact = np.mean([one[key] for one in each])
        assert abs(found[prefix + key] - exact) <= found[f"{prefix}{key}_error"] + 1e-9


@pytest.mark.parametrize(("form", "classes"), [("diag", 3), ("full", 2), ("tied", 3), ("spherical", 2)])
def test_each_mixture_is_that_of_its_rows_and_predict_follows_bayes(form, classes):
    rows, labels = labelled(12_000, classes)
    options = f"--covariance {form} --precision double"
    trained = figures(f"{TRAIN} {options} -o model.h5")
    model = read("model.h5")
    assert trained["names"] == [name.decode() for name in model["names"]] == list(NAMES[:classes])
    assert trained["label_rows"] == model["rows"].tolist() == np.bincount(labels).tolist()
    np.testing.assert_array_equal(model["priors"], np.bincount(labels) / len(labels))
    np.save("last.npy", rows[labels == classes - 1])
    succeed(f"gmm last.npy -k 2 {options} -o last.h5")
    for name in "weights", "means", "covariances":
        np.testing.assert_array_equal(model[name][-1], read("last.h5")[name])

    found = figures("predict model.h5 rows.npy --labels labels.txt -o out.h5")
    joint, out = joint_log_likelihoods("model.h5", rows), read("out.h5")
    total = np.logaddexp.reduce(joint, axis=1)
    assert_measures(found, joint, labels)
    assert found["log_likelihood"] == pytest.approx(total.mean(), rel=1e-12)
    np.testing.assert_array_equal(out["assignments"], joint.argmax(axis=1))
    np.testing.assert_array_equal(out["names"], model["names"])
    np.testing.assert_allclose(out["log_likelihood"], total, rtol=1e-11)
    np.testing.assert_allclose(out["probabilities"], np.exp(joint - total[:, None]), rtol=1e-9)
    assert "accuracy" not in figures("predict model.h5 rows.npy")
    assert sorted(os.listdir()) == ["labels.txt", "last.h5", "last.npy", "model.h5", "out.h5", "rows.npy"]


def test_views_and_weights_narrow_the_labels_alike():
    rows, labels = labelled(9000)
    weights = 1.0 + np.arange(len(rows)) % 3
    np.save("weights.npy", weights)
    view = "--holdout 0.3 --split-seed 4"
    succeed(f"split rows.npy {view} --train train.h5 --test test.h5")
    kept, held = read("train.h5")["index"], read("test.h5")["index"]
    trained = figures(f"{TRAIN} {view} --row-weights weights.npy --precision double -o model.h5")
    model = read("model.h5")
    np.testing.assert_allclose(
        model["priors"], np.bincount(labels[kept], weights[kept]) / weights[kept].sum()
    )
    mine = kept[labels[kept] == 1]
    np.save("one.npy", rows[mine])
    np.save("one-weights.npy", weights[mine])
    succeed("gmm one.npy --row-weights one-weights.npy -k 2 --precision double -o one.h5")
    np.testing.assert_array_equal(model["means"][1], read("one.h5")["means"])

    joint = joint_log_likelihoods("model.h5", rows[held])
    assert_measures(trained, joint, labels[held], "holdout_")
    assert_measures(
        figures(f"predict model.h5 rows.npy --labels labels.txt {view} --part holdout"), joint, labels[held]
    )
    assert figures(f"{TRAIN} {view} --patience 2 -o patient.h5")["holdout_accuracy"] > 0.6


def test_the_same_bits_on_any_ranks_with_more_labels_than_memory_holds():
    random = np.random.default_rng(1)
    labels = (random.random(1_200_000) < np.linspace(-0.2, 0.6, 1_200_000)).astype(np.int8)
    rows = (random.normal(size=(len(labels), 1)) + labels[:, None]).astype(np.float32)
    np.save("rows.npy", rows)
    np.save("labels.npy", labels)
    found = []
    for ranks in 0, 3:
        data = f"rows.npy --labels labels.npy --scratch scratch --threads {1 if ranks else 2}"
        succeed(f"gmm {data} --per-label -k 1 --init random --iterations 1 -o {ranks}.h5", ranks=ranks)
        scores = figures(f"predict {ranks}.h5 {data} --precision double", ranks=ranks)
        found.append({key: scores[key] for key in list(scores)[: list(scores).index("device")]})
    assert Path("0.h5").read_bytes() == Path("3.h5").read_bytes()
    assert found[0] == found[1]
    means = [rows[labels == label].mean(dtype=float) for label in (0, 1)]
    np.testing.assert_allclose(read("0.h5")["means"].ravel(), means, atol=1e-5)
    assert 0 < found[0]["auc_error"] < 2e-4
    assert_measures(found[0], joint_log_likelihoods("0.h5", rows), labels)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_it_resumes(how):
    labelled(30_000)
    line = f"{TRAIN} -k 16 --iterations 60 --tolerance 0 --no-relocate -o out.h5".replace("-k 2 ", "")
    with started(f"{line} --checkpoint-every iteration") as process:
        seen = ""
        while "EM 3/" not in seen.partition("Label 2 of 3")[2]:
            seen += process.stderr.readline()
            assert process.poll() is None, seen
        process.send_signal(how)
        seen += process.stderr.read()
        assert process.wait() == (-how if how == signal.SIGKILL else 75), seen
    assert how == signal.SIGKILL or "to go on from out.h5.checkpoint." in seen
    Path(".out.h5.lock").unlink(missing_ok=True)
    refusal(f"{line} --seed 1", "--seed: 0 in the checkpoint", "--fresh", status=2)
    refusal("gmm rows.npy -k 16 -o out.h5", "gmm --per-label in the checkpoint", status=2)
    assert figures(line, ranks=2)["resumed_labels"] >= 2
    assert sorted(os.listdir()) == ["labels.txt", "out.h5", "rows.npy"]
    succeed(line.replace("out.h5", "plain.h5") + " --checkpoint-every never")
    assert Path("out.h5").read_bytes() == Path("plain.h5").read_bytes()


def test_labels_that_the_classifier_lacks_are_counted_and_left_out():
    rows, labels = labelled(600, classes=2)
    succeed(f"{TRAIN} --precision double -o model.h5")
    Path("new.txt").write_text("\n".join(["alder"] * 100 + list(NAMES[labels[100:]])))
    assert "'alder'" in succeed("predict model.h5 rows.npy --labels new.txt").err
    found = figures("predict model.h5 rows.npy --labels new.txt")
    assert found["unknown_rows"] == 100
    assert_measures(found, joint_log_likelihoods("model.h5", rows[100:]), labels[100:])


def test_refusals():
    rows, _ = labelled(60)
    succeed(f"{TRAIN} -o model.h5")
    assert "mixtures of all labels" in succeed(f"{TRAIN} --dry-run").out
    refusal("gmm rows.npy --per-label -k 2 -o out.h5", "has no labels", "--labels")
    refusal("gmm rows.npy --labels labels.txt -k 2 -o out.h5", "--per-label", status=2)
    refusal(f"{TRAIN} -o labels.txt", "overwrite an input", status=2)
    refusal(f"{TRAIN} --holdout 0.2 --stratify -o out.h5", "one label for each sample")
    Path("odd.txt").write_text("ash\n" * 30 + "bich\n" + "birch\n" * 29)
    refusal("gmm rows.npy --labels odd.txt --per-label -k 2 -o out.h5", "'bich' has 1 row", "2 components")
    Path("one.txt").write_text("ash\n" * 60)
    refusal("gmm rows.npy --labels one.txt --per-label -k 2 -o out.h5", "only the one label 'ash'")
    refusal("predict model.h5 rows.npy --posteriors 2 -o out.h5", "--posteriors", status=2)
    np.save("weights.npy", np.ones(60))
    refusal("predict model.h5 rows.npy --row-weights weights.npy", "row weights", status=2)
    write("narrow.h5", rows[:, :3])
    refusal("predict model.h5 narrow.h5", "3 columns", "model.h5 has 4")
    rows[7, 2] = np.nan
    np.save("rows.npy", rows)
    refusal(f"{TRAIN} -o out.h5", "rows.npy", "row 7")

    with h5py.File("model.h5", "r+") as file:
        file["priors"][0] = 0.9
    refusal("info model.h5", "model.h5", "add up to 1")
    with h5py.File("model.h5", "r+") as file:
        file.attrs["format_version"] = 2
    assert "version 2" in run("predict model.h5 rows.npy").err
