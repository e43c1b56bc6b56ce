"""stats, enroll and score, against plain NumPy."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import textbook
from harness import MIB, figures, measured, read, refusal, succeed, write
from speakers import assert_close, pooled, read_scores, read_table, write_corpus, write_list

SCORE = "score ubm.h5 speakers.h5 data/probe.csv"
SCORERS = {"linear": textbook.linear_score, "llr": textbook.ratio_score}


@pytest.fixture
def corpus():
    corpus = write_corpus(train=(6, 2), enroll=(7, 2), probe=(7, 2))
    # One probe of several blocks, and of more rows than a thread holds for the ratio.
    path, speaker, rows = corpus["probe"][3]
    corpus["probe"][3] = (path, speaker, np.resize(rows, (17_000, rows.shape[1])))
    write(f"data/{path}", corpus["probe"][3][2])
    succeed("gmm data/train.csv -k 6 --iterations 5 --precision double -o ubm.h5")
    succeed("enroll ubm.h5 data/enroll.csv -o speakers.h5")
    return corpus


def score_matrix(probes, speakers, method="linear", **adaptation):
    ubm = read("ubm.h5")
    models = [textbook.adapt(rows, ubm, **adaptation) for rows in pooled(speakers).values()]
    return np.array([[SCORERS[method](rows, model, ubm) for model in models] for _, _, rows in probes])


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-10), ("single", 1e-5)])
def test_statistics(corpus, precision, tolerance):
    found = figures(f"stats ubm.h5 data/probe.csv --precision {precision} -o stats.h5")
    stats, ubm = read("stats.h5"), read("ubm.h5")
    assert [key.decode() for key in stats["keys"]] == [path for path, _, _ in corpus["probe"]]
    assert list(stats["rows"]) == [len(rows) for _, _, rows in corpus["probe"]]
    for index, (_, _, rows) in enumerate(corpus["probe"]):
        for name, expected in textbook.statistics(rows, ubm).items():
            assert_close(stats[name][index], expected, tolerance)
    assert found["log_likelihood"] == pytest.approx(stats["log_likelihood"].sum() / found["rows"], rel=1e-12)


def test_adaptation_of_everything(corpus):
    succeed("enroll ubm.h5 data/enroll.csv --update means,variances,weights --relevance 9 -o all.h5")
    models, speakers = read("all.h5"), pooled(corpus["enroll"])
    assert [name.decode() for name in models["names"]] == list(speakers)
    for index, rows in enumerate(speakers.values()):
        for name, expected in textbook.adapt(rows, read("ubm.h5"), 9, ("variances", "weights")).items():
            assert_close(models[name][index], expected)
    succeed("score ubm.h5 all.h5 data/probe.csv --method llr -o scores.csv")
    expected = score_matrix(
        corpus["probe"], corpus["enroll"], "llr", relevance=9, update=("variances", "weights")
    )
    assert_close(read_scores("scores.csv"), expected.ravel())


@pytest.mark.parametrize(
    ("update", "mean", "variance"), [("means,variances", 1e8 + 1, 4.5), ("variances", 1e8, 5.5)]
)
def test_adapted_variances_do_not_cancel(update, mean, variance):
    write("start.h5", weights=[1.0], means=[[1e8]], covariances=[[3.0]])
    write("rows.h5", 1e8 + np.array([[0.0], [4], [0], [4]]))
    write_list("list.csv", "path,speaker", [["rows.h5", "a"]])
    succeed("gmm rows.h5 --init start.h5 --iterations 0 --precision double -o ubm.h5")
    succeed(f"enroll ubm.h5 list.csv --update {update} -o one.h5")
    assert (read("one.h5")["means"].item(), read("one.h5")["covariances"].item()) == (mean, variance)


@pytest.mark.parametrize("method", SCORERS)
def test_scores_and_their_norms(corpus, method):
    succeed("enroll ubm.h5 data/train.csv -o cohort.h5")
    raw = score_matrix(corpus["probe"], corpus["enroll"], method)
    of_models = score_matrix(corpus["train"], corpus["enroll"], method)
    of_probes = score_matrix(corpus["probe"], corpus["train"], method)
    z = (raw - of_models.mean(axis=0)) / of_models.std(axis=0)
    t = (raw - of_probes.mean(axis=1, keepdims=True)) / of_probes.std(axis=1, keepdims=True)
    z_cohort, t_cohort = "--z-cohort data/train.csv", "--t-cohort cohort.h5"
    cases = {"none": raw, f"z {z_cohort}": z, f"t {t_cohort}": t, f"s {z_cohort} {t_cohort}": (z + t) / 2}
    for norm, expected in cases.items():
        succeed(f"{SCORE} --method {method} --norm {norm} -o scores.csv")
        assert_close(read_scores("scores.csv"), expected.ravel())
    succeed(f"{SCORE} --method {method} --per-row no --precision single -o sums.csv")
    lengths = np.array([[len(rows)] for _, _, rows in corpus["probe"]])
    assert_close(read_scores("sums.csv").reshape(raw.shape) / lengths, raw, 1e-5)


@pytest.mark.parametrize("method", SCORERS)
def test_listed_trials_have_the_bits_of_all_pairs_on_any_ranks(corpus, method):
    cohorts = "--z-cohort data/train.csv --t-cohort speakers.h5"
    line = f"{SCORE} --method {method} --precision single --norm s {cohorts}"
    succeed(f"{line} --threads 1 -o all.csv")
    succeed(f"{line} -o again.csv", ranks=3, env={"MIXTIDE_VECTOR_BITS": "128"})
    assert Path("all.csv").read_bytes() == Path("again.csv").read_bytes()
    rows = read_table("all.csv")
    picks = np.random.default_rng(1).integers(7, len(rows), size=30)  # Out of order, and with repeats.
    pairs = [[rows[i]["bio_ref_template_id"], rows[i]["probe_template_id"]] for i in picks]
    write_list("trials.csv", "enroll_template_id,probe_template_id", pairs)
    found = figures(f"{line} --trials trials.csv -o some.csv", ranks=2)
    assert read_table("some.csv") == [rows[i] for i in sorted(set(picks))]
    assert (found["trials"], found["probes"]) == (len(set(picks)), len(set(picks // 7)))


def test_files_are_the_same_on_any_ranks(corpus):
    for line in ["stats ubm.h5 data/probe.csv", "enroll ubm.h5 data/probe.csv --iterations 2"]:
        succeed(f"{line} --precision single --threads 1 -o one.h5")
        succeed(f"{line} --precision single -o three.h5", ranks=3)
        assert Path("one.h5").read_bytes() == Path("three.h5").read_bytes()


def test_statistics_stand_in_for_features(corpus):
    succeed("stats ubm.h5 data/enroll.csv -o enroll-stats.h5")
    succeed("stats ubm.h5 data/probe.csv -o probe-stats.h5")
    succeed("enroll ubm.h5 enroll-stats.h5 -o other.h5")
    succeed("score ubm.h5 other.h5 probe-stats.h5 -o other.csv")
    succeed(f"{SCORE} -o scores.csv")
    assert_close(read_scores("other.csv"), read_scores("scores.csv"))
    assert [row | {"score": 0} for row in read_table("other.csv")] == [
        row | {"score": 0} for row in read_table("scores.csv")
    ]
    refusal("score ubm.h5 other.h5 probe-stats.h5 --method llr -o x.csv", "needs features", status=2)


def test_best_match_and_rejection(corpus):
    expected = score_matrix(corpus["probe"], corpus["enroll"])
    threshold = np.median(expected.max(axis=1))
    found = figures(f"{SCORE} --best-match best.csv --reject-below {threshold}")
    rows = read_table("best.csv")
    assert [row["bio_ref_template_id"] for row in rows] == [f"s{i}" for i in expected.argmax(axis=1)]
    assert [row["decision"] == "accept" for row in rows] == list(expected.max(axis=1) >= threshold)
    right = [
        row["decision"] == "accept" and row["probe_subject_id"] == row["bio_ref_subject_id"] for row in rows
    ]
    assert (found["rejected"], found["identified"]) == (7, sum(right))
    assert figures(f"{SCORE} --best-match best.csv --reject-below -1e9")["rejected"] == 0


def test_templates_metadata_and_names_that_stay_text(corpus):
    enrolled = [
        ["enroll/0.h5", "é", "=1+1", "f"],
        ["enroll/1.h5", "b", 'x,"y"', "m"],
        ["enroll/7.h5", "é", "=1+1", "?"],
    ]
    write_list("data/models.csv", "path,subject_id,template_id,Gender", enrolled)
    write_list(
        "data/probes.csv",
        "path,subject_id,template_id,room",
        [[f"probe/{i}.h5", "é", "p", "hall"] for i in (0, 7)],
    )
    succeed("enroll ubm.h5 data/models.csv -o two.h5")
    succeed("score ubm.h5 two.h5 data/probes.csv -o scores.csv")
    first, second = read_table("scores.csv")
    ubm = read("ubm.h5")
    model = textbook.adapt(pooled(corpus["enroll"])["s0"], ubm)
    assert float(first.pop("score")) == pytest.approx(
        textbook.linear_score(pooled(corpus["probe"])["s0"], model, ubm)
    )
    assert first == {
        "probe_template_id": "p",
        "probe_subject_id": "é",
        "probe_room": "hall",
        "bio_ref_template_id": "'=1+1",
        "bio_ref_subject_id": "é",
        "bio_ref_gender": "f",
    }
    assert second["bio_ref_template_id"] == 'x,"y"'


def test_trials_in_the_probe_list(corpus):
    listed = [["probe/1.h5", "s1", "s4"], ["probe/0.h5", "s0", "s2"], ["probe/1.h5", "s1", "s1"]]
    write_list("data/old.csv", "PATH,REFERENCE_ID,COMPARE_REFERENCE_ID", listed)
    succeed("score ubm.h5 speakers.h5 data/old.csv -o scores.csv")
    assert_close(
        read_scores("scores.csv"), score_matrix(corpus["probe"][:2], corpus["enroll"])[[1, 1, 0], [1, 4, 2]]
    )


@pytest.mark.parametrize("method", SCORERS)
def test_a_side_without_rows_scores_nan(corpus, method):
    for path in ["probe/1.h5", "enroll/2.h5", "enroll/9.h5"]:
        write(f"data/{path}", np.zeros((0, 7)))
    assert "'s2'" in succeed("enroll ubm.h5 data/enroll.csv -o speakers.h5").err
    assert figures(f"{SCORE} --method {method} -o scores.csv --best-match best.csv")["failed"] == 14 + 7 - 1
    failed = np.isnan(read_scores("scores.csv").reshape(14, 7))
    assert failed[1].all() and failed[:, 2].all()
    assert [read_table("best.csv")[1][name] for name in ("score", "decision")] == ["nan", "reject"]


def test_models_that_do_not_name_their_ubm_are_compared_with_it(corpus):
    with h5py.File("speakers.h5", "r+") as file:
        del file.attrs["ubm"]
    succeed("gmm data/train.csv -k 6 --iterations 1 -o other.h5")
    assert "warning" not in succeed(f"{SCORE} -o scores.csv").err
    assert "another UBM" in succeed("score other.h5 speakers.h5 data/probe.csv -o scores.csv").err


def test_refusals(corpus):
    succeed("gmm data/train.csv -k 6 --seed 1 -o other.h5")
    succeed("kmeans data/train.csv -k 6 -o centroids.h5")
    write_list("trials.csv", "model,probe", [["s0", "probe/0.h5"], ["s9", "probe/0.h5"]])
    write_list("strangers.csv", "model,probe", [["s0", "probe/0"]])
    refusal("score other.h5 speakers.h5 data/probe.csv -o x.csv", "speakers.h5", "another UBM than other.h5")
    refusal("score ubm.h5 ubm.h5 data/probe.csv -o x.csv", "ubm.h5", "mixtide enroll")
    refusal("enroll centroids.h5 data/enroll.csv -o x.h5", "centroids.h5 is k-means")
    refusal("enroll ubm.h5 data/enroll -o x.h5", "has no speaker")
    refusal(f"{SCORE} --trials trials.csv -o x.csv", "trials.csv", "line 3", "no model 's9'")
    refusal(f"{SCORE} --trials strangers.csv -o x.csv", "no probe 'probe/0'", "such as 'probe/0.h5'", ranks=2)
    write("more/probe/0.h5", corpus["probe"][1][2])
    write_list("more/probe.csv", "path,speaker", [["probe/0.h5", "s0"]])
    refusal(f"{SCORE} more/probe.csv -o x.csv", "two probes", "data/probe/0.h5", "more/probe/0.h5")
    refusal(f"{SCORE} --norm t -o x.csv", "needs --t-cohort", status=2)
    for output in [
        "-o speakers.h5",
        "-o data/probe/0.h5",
        "--best-match data/probe/0.h5",
        "-o x.csv --best-match x.csv",
    ]:
        refusal(f"{SCORE} {output}", "would overwrite", status=2)
    write("data/probe/13.h5", np.full((3, 7), np.nan))
    refusal(f"{SCORE} -o x.csv", "probe/13.h5: row 0, column 0", ranks=2)
    refusal("stats ubm.h5 data/probe.csv -o x.h5", "probe/13.h5: row 0, column 0", ranks=2)
    assert figures(f"{SCORE} --on-error skip -o x.csv")["probes"] == 13
    with h5py.File("speakers.h5", "r+") as file:
        file["means"][4, 0, 0] = np.inf
    refusal(f"{SCORE} --on-error skip -o y.csv", "speakers.h5: /means of 's4'")


def test_more_vectors_than_memory_give_the_same_scores():
    random = np.random.default_rng(0)
    np.save("probes.npy", random.normal(size=(700, 3, 60)))
    for index in range(53):
        np.save(f"{index}.npy", random.normal(size=(5, 60)))
    write_list("models.csv", "path,speaker", [[f"{index}.npy", index] for index in range(53)])
    succeed("gmm probes.npy -k 256 --init random --iterations 0 --precision double -o ubm.h5")
    succeed("enroll ubm.h5 models.csv -o speakers.h5")
    line = "score ubm.h5 speakers.h5 probes.npy --threads 2"
    assert measured(f"{line} -o roomy.csv")[1] > 110 * MIB
    assert measured(f"{line} --memory 96M -o tight.csv")[1] <= 96 * MIB
    assert Path("roomy.csv").read_bytes() == Path("tight.csv").read_bytes()
    pairs = [[model, f"probes.npy[{probe}]"] for model in range(53) for probe in range(700)]
    write_list("trials.csv", "model,probe", pairs)
    advice = refusal(f"{line} --trials trials.csv --memory 30M -o listed.csv", "or more")
    succeed(f"{line} --trials trials.csv {re.search(r'--memory [0-9]+M', advice)[0]} -o listed.csv")
    assert Path("listed.csv").read_bytes() == Path("tight.csv").read_bytes()
    ubm = read("ubm.h5")
    model = textbook.adapt(np.load("52.npy"), ubm)
    assert read_scores("tight.csv")[-1] == pytest.approx(
        textbook.linear_score(np.load("probes.npy")[-1], model, ubm)
    )
