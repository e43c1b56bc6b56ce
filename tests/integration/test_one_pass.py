"""evaluate --one-pass, against sorting all scores."""

import numpy as np
import pytest
from harness import MIB, figures, measured, refusal
from trial_scores import SHAPES, by_sorting, measures_of, shaped, write_trials

CROWDED = {
    "near 0 and 1": shaped(lambda scores, _: 1 / (1 + np.exp(-12 * scores))),
    "crowd and outliers": shaped(
        lambda scores, random: np.where(
            random.random(len(scores)) < 0.4, random.random(len(scores)), 0.3 + 1e-9 * scores
        )
    ),
}


def assert_within_bounds(found, scores, targets):
    exact = by_sorting(scores, targets)
    assert [found[key] for key in ("targets", "non_targets", "failed")] == [
        exact[key] for key in ("targets", "non_targets", "failed")
    ]
    assert abs(found["auc"] - exact["auc"]) <= found["auc_error"] <= 1e-4
    assert abs(found["eer"] - exact["eer"]) <= found["eer_error"] <= 1e-3
    if np.isfinite(exact["cllr"]):
        assert found["cllr"] == pytest.approx(exact["cllr"], rel=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
def test_few_different_scores_are_measured_exactly(shape):
    scores, targets = SHAPES[shape](np.random.default_rng(1), 3000)
    write_trials("scores.csv", scores, targets)
    found = figures("evaluate scores.csv --one-pass")
    assert found["auc_error"] == found["eer_error"] == 0
    assert_within_bounds(found, scores, targets)


@pytest.mark.parametrize("shape", ["sorted", "few targets", "near 0 and 1"])
def test_many_scores_are_within_their_bounds(shape):
    scores, targets = (SHAPES | CROWDED)[shape](np.random.default_rng(2), 400_000)
    write_trials("scores.csv", scores, targets)
    found = figures("evaluate scores.csv --one-pass")
    assert found["auc_error"] > 0
    assert_within_bounds(found, scores, targets)


def test_a_crowd_among_outliers_has_the_same_bits_on_any_ranks():
    scores, targets = CROWDED["crowd and outliers"](np.random.default_rng(3), 900_000)
    write_trials("scores.csv", scores, targets)
    found, peak = measured("evaluate scores.csv --one-pass --threads 1 --memory 160M")
    assert peak <= 160 * MIB
    assert found["auc_error"] > 0
    assert_within_bounds(found, scores, targets)
    assert measures_of(figures("evaluate scores.csv --one-pass --threads 2", ranks=3)) == measures_of(found)


def test_refusals():
    write_trials("scores.csv", [1, 2], [1, 1])
    refusal("evaluate scores.csv --one-pass", "scores.csv", "both kinds")
    refusal("evaluate scores.csv --one-pass --eval scores.csv", "--eval", status=2)
