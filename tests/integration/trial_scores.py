"""Scores of awkward shapes, and their measures by sorting all of them."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

BOB_HEADER = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score\n"


def shaped(change=lambda scores, random: scores, every=2, distance=1.5):
    def make(random, size):
        targets = np.arange(size) % every == 0
        return change(random.normal(size=size) + distance * targets, random), targets

    return make


def in_order(random, size):
    scores, targets = shaped()(random, size)
    order = np.argsort(scores)
    return scores[order], targets[order]


def with_some(*values):
    return lambda scores, random: np.where(
        (random.random(len(scores)) < 0.2) & (np.arange(len(scores)) > 1),
        random.choice(values, len(scores)),
        scores,
    )


SHAPES = {
    "balanced": shaped(),
    "few targets": shaped(every=1000, distance=3),
    "sorted": in_order,
    "separable": shaped(distance=50),
    "reversed": shaped(distance=-50),
    "ties": shaped(lambda scores, _: np.round(scores, 1)),
    "all equal": shaped(lambda scores, _: np.full_like(scores, 2.5)),
    "offset": shaped(lambda scores, _: 1000 + 1e-8 * scores),
    "heavy tails": shaped(lambda scores, _: np.sinh(40 * scores)),
    "infinite, zero and failed": shaped(with_some(np.inf, -np.inf, 0.0, -0.0, 5e-324, np.nan)),
}


def write_trials(path, scores, targets):
    pairs = zip(np.asarray(scores, float).tolist(), np.asarray(targets, int).tolist(), strict=True)
    Path(path).write_text("score,target\n" + "".join([f"{score!r},{target}\n" for score, target in pairs]))


def by_sorting(scores, targets, beta=0.99):
    failed = np.isnan(scores)
    good, bad = np.sort(scores[targets & ~failed]), np.sort(scores[~targets & ~failed])
    values = np.unique(scores[~failed])
    with np.errstate(invalid="ignore"):
        middles = (values[:-1] + values[1:]) / 2
    top = np.nextafter(values[-1], np.inf)
    thresholds = np.concatenate([values[:1], np.where(middles > values[:-1], middles, values[1:]), [top]])
    misses = np.append(np.searchsorted(good, values), len(good))
    alarms = np.append(len(bad) - np.searchsorted(bad, values), 0)
    far, frr = alarms / len(bad), misses / len(good)

    wins = (np.searchsorted(bad, good, "left") + np.searchsorted(bad, good, "right")).sum() / 2
    found = {"targets": len(good), "non_targets": len(bad), "failed": failed.sum()}
    found["auc"] = wins / (len(good) * len(bad))
    found["cllr"] = (np.logaddexp(0, -good).mean() + np.logaddexp(0, bad).mean()) / (2 * np.log(2))
    for name, weights in (("eer", (1, -1)), ("min_hter", (1, 1)), ("min_dcf", (beta, 1 - beta))):
        rough = np.abs(weights[0] * far + weights[1] * frr)
        exact = {
            i: abs(
                Fraction(weights[0]) * int(alarms[i]) / len(bad)
                + Fraction(weights[1]) * int(misses[i]) / len(good)
            )
            for i in np.flatnonzero(rough <= rough.min() + 1e-12)
        }
        ties = [i for i in exact if exact[i] == min(exact.values())]
        best = max((i for i in ties if far[i] > 0 and frr[i] < 1), default=ties[0])
        found |= {f"{name}_threshold": thresholds[best], f"{name}_far": far[best], f"{name}_frr": frr[best]}
        found[name] = (far[best] + frr[best]) / 2
    found["min_dcf_bob"] = beta * found["min_dcf_far"] + (1 - beta) * found["min_dcf_frr"]
    found["min_dcf"] = found["min_dcf_bob"] / min(beta, 1 - beta)
    return found


def measures_of(figures):
    keys = list(figures)
    return {key: figures[key] for key in keys[: keys.index("device")]}


def assert_measures(found, expected):
    assert measures_of(found | {"device": ""}).keys() == expected.keys()
    for key, value in expected.items():
        if not np.isfinite(value):
            assert found[key] is None, key
        elif key in ("cllr", "min_dcf", "min_dcf_bob"):
            assert found[key] == pytest.approx(value, rel=1e-13, abs=0), key
        else:
            assert found[key] == value, key
