"""`evaluate` against a plain sort, against Bob, and on score files as people save them."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, succeed
from trial_scores import BOB_HEADER, SHAPES, assert_measures, by_sorting, measures_of, write_trials

BOB = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "bob"
needs_bob = pytest.mark.skipif(not BOB.is_dir(), reason="MIXTIDE_REFERENCE_DATA does not name the data")


@pytest.mark.parametrize("size", [3, 200, 90_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_measures_equal_those_of_a_plain_sort(shape, size):
    scores, targets = SHAPES[shape](np.random.default_rng(size), size)
    write_trials("scores.csv", scores, targets)
    assert_measures(figures("evaluate scores.csv"), by_sorting(scores, targets))


@pytest.mark.parametrize("seed", range(25))
def test_ties_between_thresholds(seed):
    random = np.random.default_rng(seed)
    targets = np.arange(random.choice([2, 4, 8, 12])) % 2 == 0
    scores = random.integers(-2, 3, len(targets)).astype(float)
    write_trials("scores.csv", scores, targets)
    assert_measures(figures("evaluate scores.csv --p-target 0.25"), by_sorting(scores, targets, beta=0.75))


def test_a_case_worked_by_hand():
    write_trials("dev.csv", [1, 2, 3, 5, 4, 6, np.nan], [0, 0, 0, 0, 1, 1, 1])
    write_trials("eval.csv", [0, 4.5, 5.5, 1, 4.4, 4.5, 7, 8], [0, 0, 0, 0, 1, 1, 1, 1])
    found = figures("evaluate dev.csv --eval eval.csv")
    assert (found["targets"], found["non_targets"], found["failed"]) == (2, 4, 1)
    assert (found["eer_threshold"], found["eer_far"], found["eer_frr"]) == (4.5, 0.25, 0.5)
    assert (found["min_hter"], found["min_hter_threshold"], found["auc"]) == (0.125, 3.5, 7 / 8)
    assert (found["min_dcf"], found["min_dcf_bob"], found["min_dcf_threshold"]) == (0.5, 0.005, 5.5)
    assert (found["eval_hter"], found["eval_hter_far"], found["eval_hter_frr"]) == (0.375, 0.5, 0.25)
    assert found["eval_hter_at_min_hter"] == 0.25
    assert found["eval_dcf"] == pytest.approx(99 * 0.25 + 0.5)
    for key, value in measures_of(figures("evaluate eval.csv")).items():
        assert found[f"eval_{key}"] == value

    shown = succeed("evaluate dev.csv --eval eval.csv")
    assert re.search(r"^eer +37.5% +FAR 25%, FRR 50% at threshold 4.5$", shown.out, re.MULTILINE)
    assert "dev.csv: left out 1 trial without a score" in shown.err


def test_costs():
    scores, targets = SHAPES["balanced"](np.random.default_rng(0), 1000)
    write_trials("scores.csv", scores, targets)
    for options, beta in (("--cost-miss 10", 0.99 / 1.09), ("--p-target 0.9 --cost-false-alarm 2", 2 / 11)):
        assert_measures(figures(f"evaluate scores.csv {options}"), by_sorting(scores, targets, beta))
    for options in ("--p-target 0", "--p-target 1", "--cost-miss 0", "--cost-false-alarm 1e300"):
        refusal(f"evaluate scores.csv {options}", "must" if "e3" not in options else "1e9", status=2)


@pytest.mark.parametrize("score", [0, 1e-9, 0.03125, 3.3, 36.7, 39.99, 40, 300, -800, -1.7e308])
def test_cllr_neither_overflows_nor_loses_digits(score):
    write_trials("scores.csv", [score, score, 1e9, -1e9], [1, 1, 1, 0])
    expected = np.logaddexp(0, -score) / 3 / np.log(2)
    assert figures("evaluate scores.csv")["cllr"] == pytest.approx(expected, rel=2e-15, abs=0)


def test_same_bits_in_any_memory_on_any_ranks():
    """Most scores crowd into one cell of the summary, and are more than the least memory holds."""
    random = np.random.default_rng(1)
    scores, targets = SHAPES["balanced"](random, 1_400_000)
    scores[200_000:] = 0.7 + 1e-9 * scores[200_000:]
    write_trials("scores.csv", scores, targets)
    plain = measures_of(figures("evaluate scores.csv --threads 1"))
    assert_measures(plain, by_sorting(scores, targets))
    assert measures_of(figures("evaluate scores.csv --threads 3")) == plain

    for ranks in (0, 3):
        refused = refusal("evaluate scores.csv --memory 8M", "scores being sorted", ranks=ranks)
        least = int(re.search(r"--memory (\d+)M or more", refused)[1])
        found, peak = measured(f"evaluate scores.csv --memory {least}M", ranks=ranks)
        assert measures_of(found) == plain
        assert peak <= least * MIB
        assert found["bytes_read"] > 4.5 * Path("scores.csv").stat().st_size


def test_the_first_reading_bounds_the_auc():
    scores, targets = SHAPES["balanced"](np.random.default_rng(2), 200_000)
    write_trials("scores.csv", scores, targets)
    said = succeed("evaluate scores.csv --verbose").err
    estimate, bound = map(float, re.search(r"AUC is (\S+) within (\S+)", said).groups())
    assert 0 < abs(estimate - by_sorting(scores, targets)["auc"]) <= bound < 1e-4
    assert "readings: 2" in said


@needs_bob
@pytest.mark.parametrize("case", ["smooth", "ties", "separable"])
def test_bobs_measures(case):
    bob = read(BOB / "generated/measure.h5")
    scores = np.concatenate([bob[f"{case}/positives"], bob[f"{case}/negatives"]])
    write_trials("scores.csv", scores, np.arange(len(scores)) < len(bob[f"{case}/positives"]))
    found = figures("evaluate scores.csv")
    for ours, theirs in (("eer", "eer"), ("min_hter", "min_hter"), ("min_dcf", "dcf099")):
        point = [found[f"{ours}_{part}"] for part in ("threshold", "far", "frr")]
        np.testing.assert_allclose(point, bob[f"{case}/{theirs}"], rtol=0, atol=1e-12)
    assert found["cllr"] == pytest.approx(bob[f"{case}/cllr"], abs=1e-12)


@needs_bob
@pytest.mark.parametrize("name", ["scores-dev-dense.csv", "scores-dev-dense-4col.txt"])
def test_bobs_score_files(name):
    found = figures(["evaluate", BOB / "experiment/expected" / name])
    assert (found["targets"], found["non_targets"]) == (15, 60)
    assert (found["eer_far"], found["eer_frr"]) == (4 / 15, 4 / 15)
    assert found["eer_threshold"] == pytest.approx(0.21489149665599794, abs=1e-12)


CLEAN = (
    BOB_HEADER + "p0,ann,m0,ann,1.5\np0,ann,m1,bo,-0.25\np1,bo,m0,ann,2\np1,bo,m1,bo,3e-1\np2,cy,m0,ann,nan\n"
)
FOUR_COLUMNS = "ann ann p0 1.5\nbo ann p0 -0.25\nann bo p1 2\nbo bo p1 3e-1\nann cy p2 nan\n"
UNTIDY = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , ").replace("m0 , ann", "m0 ,ann\u00a0"),
    "header case": CLEAN.replace(BOB_HEADER, BOB_HEADER.replace("_", " ").title()),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n \n"),
    "titles": "Score per target\nrun 3,,,,\n# a comment\n" + CLEAN + "# the end\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "quotes": CLEAN.replace("ann,m0", '"ann",m0').replace("bo", '"b, ""o"""'),
    "accents": CLEAN.replace("ann", "Zo\u00eb M\u00fcller"),
    "an id like a comment": CLEAN.replace("p1", "#1"),
    "joined": CLEAN.replace("p1", "\ufeff" + BOB_HEADER + "p1", 1),
    "as pandas writes nan": CLEAN.replace("nan", ""),
    "signs": CLEAN.replace("1.5", "+1.5").replace("-0.25", "\u22120.25").replace("3e", "3E"),
    "2022": CLEAN.replace("probe_template_id", "probe_key").replace("subject", "reference"),
    "four columns": FOUR_COLUMNS,
    "untidy four columns": "\ufeffScores\r\n# made in 2022\r\n"
    + FOUR_COLUMNS.replace(" ", " \t ").replace("\n", " \r\n"),
    "labels": "Label,Score\nTarget,1.5\nnontarget,-0.25\nFALSE,2\ntrue,3e-1\nimp,NA\n",
    "numpy": "# score target\n1.5 1.0e+00\n-0.25 0.0e+00\n2 0.0e+00\n3e-1 1.0e+00\nnan 0.0e+00\n",
}


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_files(form):
    Path("scores.csv").write_bytes(UNTIDY[form].encode())
    expected = by_sorting(np.array([1.5, -0.25, 2, 0.3, np.nan]), np.array([1, 0, 0, 1, 0]) == 1)
    assert_measures(figures("evaluate scores.csv"), expected)


BAD = {
    "empty": ("", "it is empty"),
    "no header": ("0.5,1\n0.2,0\n", "Add a header"),
    "no labels": ("probe,model,score\na,b,1\n", "target"),
    "names, score, label": ("a b 0.5 1\na a 0.2 0\n", "Add a header"),
    "two score columns": ("score,target,Score\n1,1,1\n", "several columns named score"),
    "header alone": (BOB_HEADER, "0 targets, 0 non-targets"),
    "one kind": ("score,target\n1,1\nnan,0\n", "1 target, 0 non-targets and 1 failed trial"),
    "a word": (CLEAN.replace("3e-1", "high"), "line 5: the score 'high' is not a number"),
    "a broken formula": ("score,target\n1,1\n#DIV/0!,1\n0,0\n", "line 3: the score '#DIV/0!'"),
    "cut short": (CLEAN[:-10], "line 6: it has 3 cells, but the header has 5"),
    "bare decimal comma": (CLEAN.replace("1.5", "1,5"), "line 2: it has 6 cells"),
    "both marks": (
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        "line 3: the score '-0.25' is not a number with",
    ),
    "no subject": (CLEAN.replace("cy", ""), "line 6: a subject is empty"),
    "a speaker as label": ("score,label\r\n\r\n1,ann\r\n", "line 3: the label 'ann' is none of"),
    "a line break": (CLEAN.replace("p1", '"p\n1"'), "line 4: a quotation mark is not closed"),
    "UTF-16": ("\0".join(CLEAN), "save it as CSV in UTF-8"),
    "a line without end": (
        CLEAN + "p,a,m,a,1\n" * 50 + "x" * (3 * MIB),
        "line 57: it is longer than the limit",
    ),
}


@pytest.mark.parametrize("form", BAD)
def test_bad_files_name_the_cause(form):
    Path("scores.csv").write_bytes(BAD[form][0].encode())
    refusal("evaluate scores.csv", "scores.csv: ", BAD[form][1])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_cross_the_pieces_at_every_place(end):
    """Lines of an odd length meet the cuts, at a power of two, with each of their bytes."""
    line = "1,0" + end if len(end) == 2 else "10,0" + end
    long_line = "5,1," + "x" * 600_000 + end
    text = "score,target,note" + end + line * 300_000 + long_line + line * 1000
    Path("scores.csv").write_bytes(text.encode())
    found = figures("evaluate scores.csv")
    assert (found["targets"], found["non_targets"], found["failed"]) == (1, 301_000, 0)
    Path("scores.csv").write_bytes((text + "oops,1").encode())
    refusal("evaluate scores.csv", "line 301003: the score 'oops'", ranks=2 if end == "\n" else 0)


def test_a_dry_run_reads_no_trials_and_inputs_are_safe():
    Path("scores.csv").write_text(CLEAN + "broken\n")
    assert figures("evaluate scores.csv --dry-run")["stages"] == ["plan", "evaluate dev"]
    refusal("evaluate scores.csv --trace scores.csv", "would overwrite an input", status=2)
    refusal("evaluate scores.csv --eval missing.csv", "missing.csv: no such file")
