"""One-pass AUC and EER of 10^8 scores under --memory 256M, against the values from sorting them all."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json

Scores = NDArray[np.float64]
Truths = NDArray[np.bool_]
Shape = Callable[[np.random.Generator, Scores], tuple[Scores, Truths]]

CAP = 256 << 20
PIECE = 1 << 14
POWERS = 10.0 ** np.arange(-300, 300)
FOUR_DIGITS = np.frombuffer("".join(f"{i:04}" for i in range(10_000)).encode(), np.uint32)


def shifted(change: Callable[[Scores, np.random.Generator], Scores], share: float = 0.5) -> Shape:
    def make(random: np.random.Generator, places: Scores) -> tuple[Scores, Truths]:
        targets = random.random(len(places)) < share
        return change(random.normal(size=len(places)) + 1.5 * targets, random), targets

    return make


def crowd(scores: Scores, random: np.random.Generator) -> Scores:
    return np.where(random.random(len(scores)) < 0.02, random.random(len(scores)), 0.3 + 1e-8 * scores)


def ascending(random: np.random.Generator, places: Scores) -> tuple[Scores, Truths]:
    return places, random.random(len(places)) < places**2


SHAPES: dict[str, Shape] = {
    "probabilities": shifted(lambda scores, _: 1 / (1 + np.exp(-8 * scores))),
    "heavy-tails": shifted(lambda scores, _: np.sinh(30 * scores)),
    "rare": shifted(lambda scores, _: np.exp(scores), share=1e-4),
    "crowd": shifted(crowd),
    "tied": shifted(lambda scores, _: np.round(scores, 1)),
    "sorted": ascending,
}


def as_text(scores: Scores, targets: Truths) -> tuple[bytes, Scores]:
    """Lines such as +123456789012e-0012,1, and the scores as they were rounded."""
    exponents = np.floor(np.log10(np.maximum(np.abs(scores), 1e-200))).astype(np.int64) - 11
    units = POWERS[exponents + 300]
    digits = np.minimum(np.rint(np.abs(scores) / units).astype(np.int64), 10**12 - 1)
    lines = np.empty(len(scores), "u1, u4, u4, u4, u1, u1, u4, u1, u1, u1")
    high, low = np.divmod(digits, 10**8)
    cells = (
        *(
            ord("+") + 2 * (scores < 0).view(np.uint8),
            *(FOUR_DIGITS[part] for part in (high, *np.divmod(low, 10**4))),
        ),
        *(ord("e"), ord("+") + 2 * (exponents < 0).view(np.uint8), FOUR_DIGITS[np.abs(exponents)]),
        *(ord(","), ord("0") + targets.view(np.uint8), ord("\n")),
    )
    for index, cell in enumerate(cells):
        lines[f"f{index}"] = cell
    return lines.tobytes(), np.copysign(digits * units, scores)


def write_scores(path: Path, shape: Shape, count: int) -> tuple[Scores, Truths]:
    random = np.random.default_rng(0)
    scores, targets = np.empty(count), np.empty(count, bool)
    with path.open("wb") as file:
        file.write(b"score,target\n")
        for first in range(0, count, PIECE):
            part = slice(first, min(first + PIECE, count))
            drawn, targets[part] = shape(random, np.arange(part.start, part.stop) / count)
            text, scores[part] = as_text(drawn, targets[part])
            file.write(text)
    return scores, targets


def by_sorting(scores: Scores, targets: Truths) -> tuple[float, float]:
    good, bad = scores[targets], scores[~targets]
    good.sort()
    bad.sort()
    half_wins = int(np.searchsorted(bad, good, "left").sum()) + int(np.searchsorted(bad, good, "right").sum())

    def rates(threshold: float) -> tuple[float, float]:
        return 1 - int(np.searchsorted(bad, threshold)) / len(bad), int(
            np.searchsorted(good, threshold)
        ) / len(good)

    near = [np.inf]
    for kind in good, bad:
        low, high = 0, len(kind) - 1
        while high - low > 1:
            middle = (low + high) // 2
            far, frr = rates(kind[middle])
            low, high = (middle, high) if far > frr else (low, middle)
        near += [kind[low], kind[high]]
    _, eer = min((abs(far - frr), (far + frr) / 2) for far, frr in map(rates, near))
    return half_wins / (2 * len(good) * len(bad)), eer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=positive, default=10**8, help="of each shape")
    parser.add_argument("--quick", action="store_const", dest="scores", const=10**6, help="use 10^6")
    arguments = parse_arguments(parser, SHAPES)
    path = arguments.work / "metrics-scores.csv"
    evaluate = (arguments.programs / "mixtide", "evaluate", path, "--memory", CAP, "--json")
    goals, rows = Goals(), []
    try:
        for name in arguments.cases:
            log(name)
            scores, targets = write_scores(path, SHAPES[name], min(arguments.scores, 10**6))
            gap = abs(run_json(*evaluate)["auc"] - roc_auc_score(targets, scores))
            auc, eer = by_sorting(*write_scores(path, SHAPES[name], arguments.scores))
            found = run_json(*evaluate, "--one-pass")
            auc_off, eer_off = abs(found["auc"] - auc), abs(found["eer"] - eer)
            met = auc_off <= min(1e-4, found["auc_error"] + 1e-15) and eer_off <= found["eer_error"] + 1e-15
            errors = (auc_off, found["auc_error"], eer_off, found["eer_error"], gap)
            costs = (f"{found['peak_memory_bytes'] >> 20}", f"{found['seconds']:.1f}")
            verdict = goals.judge("bounds and cap", met and gap < 1e-12 and found["peak_memory_bytes"] <= CAP)
            rows.append([name, f"{auc:.6f}", *(f"{error:.1e}" for error in errors), *costs, verdict])
    finally:
        path.unlink(missing_ok=True)
    print(f"{arguments.scores:,} scores; {describe_host()}. The exact mode is compared on up to 10^6.")
    header = "Scores,AUC,Off by,Bound,EER off by,Bound,Exact mode - scikit-learn,Peak MiB,Seconds,Goal"
    print_table(header.split(","), rows)
    goals.exit()


if __name__ == "__main__":
    main()
