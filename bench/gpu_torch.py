"""The E-step and the Lloyd step as a careful PyTorch user writes them, on resident rows.

Each is two matrix products or one, in chunks, and is timed at several chunk sizes. Prints the best of each
variant as a name and rows a second. No update is timed, which favours PyTorch.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Step = Callable[..., tuple[Tensor, Tensor]]
CHUNKS = {"eager": (4096, 16384, 65536, 262144), "compiled": (16384, 131072)}
PRECISIONS = {"float32": "highest", "tf32": "high"}


def e_step(rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The summed log-likelihood, and each component's moments of [x, x^2, 1]."""
    padding = weights.shape[0] - 2 * rows.shape[1]
    expanded = torch.cat([rows, rows * rows, rows.new_ones(len(rows), padding)], dim=1)
    scores = expanded @ weights
    logs = torch.log_softmax(scores, dim=1)
    return (scores[:, 0] - logs[:, 0]).sum(), logs.exp_().T @ expanded


def lloyd_step(rows: Tensor, centres: Tensor, norms: Tensor) -> tuple[Tensor, Tensor]:
    """The inertia, and each cluster's sums of [x, 1]."""
    least, labels = torch.addmm(norms, rows, centres.T, alpha=-2).min(dim=1)
    counted = torch.cat([rows, rows.new_ones(len(rows), 1)], dim=1)
    sums = rows.new_zeros(len(centres), counted.shape[1]).index_add_(0, labels, counted)
    return least.sum() + (rows * rows).sum(), sums


@dataclass
class Variant:
    name: str
    step: Step
    parameters: tuple[Tensor, ...]
    precision: str
    chunk: int

    def run(self, rows: Tensor) -> float:
        """One pass. Returns the mean score, which also waits for the card."""
        torch.set_float32_matmul_precision(self.precision)
        score, sums = (part.double() for part in self.step(rows[: self.chunk], *self.parameters))
        for chunk in rows[self.chunk :].split(self.chunk) if len(rows) > self.chunk else ():
            more_score, more_sums = self.step(chunk, *self.parameters)
            score += more_score
            sums += more_sums
        return score.item() / len(rows)

    def rate(self, rows: Tensor) -> float:
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            self.run(rows)
            seconds.append(time.perf_counter() - start)
        return len(rows) / statistics.median(seconds)


def mixture_weights(means: Tensor, variances: Tensor) -> Tensor:
    """Padded to a multiple of 8 rows, which the matrix units like."""
    components, columns = means.shape
    constant = -0.5 * (means * means / variances + (2 * math.pi * variances).log()).sum(dim=1, keepdim=True)
    padding = means.new_zeros(components, -(2 * columns + 1) % 8)
    parts = [means / variances, -0.5 / variances, constant - math.log(components), padding]
    return torch.cat(parts, dim=1).T.contiguous()


def true_scores(rows: Tensor, means: Tensor, variances: Tensor) -> dict[str, float]:
    """By the definitions, in float64."""
    squares = (rows.double()[:, None] - means.double()) ** 2
    densities = -0.5 * (squares / variances + (2 * math.pi * variances.double()).log()).sum(dim=2)
    return {
        "em": densities.logsumexp(dim=1).mean().item() - math.log(len(means)),
        "kmeans": squares.sum(dim=2).min(dim=1).values.mean().item(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("columns", type=int)
    parser.add_argument("components", type=int)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=1 << 21, help="a multiple of 262,144")
    parser.add_argument("--wait", action="store_true", help="compile, then time once standard input ends")
    options = parser.parse_args()

    torch.manual_seed(1)
    torch.set_default_device(options.device)
    means = 0.5 * torch.randn(options.components, options.columns)
    variances = 0.5 + torch.rand_like(means)
    drawn = torch.randint(options.components, (options.rows,))
    rows = means[drawn] + variances[drawn].sqrt() * torch.randn(options.rows, options.columns)
    truth = true_scores(rows[:128], means, variances)
    torch.set_default_device(None)

    steps: dict[str, tuple[Step, tuple[Tensor, ...]]] = {
        "em": (e_step, (mixture_weights(means, variances),)),
        "kmeans": (lloyd_step, (means, (means * means).sum(dim=1))),
    }
    variants = []
    for task, (step, parameters) in steps.items():
        for mode, function in (("eager", step), ("compiled", torch.compile(step, dynamic=False))):
            for label, precision in PRECISIONS.items():
                for chunk in CHUNKS[mode]:
                    variant = Variant(f"torch_{task}_{label}_{mode}", function, parameters, precision, chunk)
                    score = variant.run(rows[:128].repeat(chunk // 128, 1))
                    if not math.isclose(score, truth[task], rel_tol=1e-3):
                        sys.exit(f"{variant.name} scores {score}, but the truth is {truth[task]}")
                    variants.append(variant)

    if options.wait:
        sys.stdin.read()
    best: dict[str, float] = {}
    for variant in variants:
        rate = variant.rate(rows)
        print(f"# {variant.name}, chunks of {variant.chunk}: {rate:.3g}")
        best[variant.name] = max(rate, best.get(variant.name, 0))
    print(f"# PyTorch {torch.__version__}")
    for name, rate in best.items():
        print(name, round(rate))


if __name__ == "__main__":
    main()
