"""Times Lloyd's iterations of mixtide, scikit-learn and faiss on rows like embeddings, on one thread."""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

# These pin OpenBLAS to an older CPU's kernels, which would slow the peers. It reads them as it is loaded.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import faiss
import h5py
import numpy as np
from threadpoolctl import threadpool_limits

import peers
from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json
from peers import Array, Run

# Rows and centres in one of faiss's matrix products: its default, and one that stays in a core's cache.
FAISS_BLOCKS = [(4096, 1024), (512, 256)]


@dataclass(frozen=True)
class Case:
    columns: int
    components: int
    rows: int
    goal: float | None = None  # Times the faster peer's rate.

    def __str__(self) -> str:
        return f"D={self.columns}, K={self.components}, {self.rows:,} rows"


CASES = {
    "768x4096": Case(768, 4096, 32768, 1),
    "128x16384": Case(128, 16384, 32768),
    "1024x1024": Case(1024, 1024, 32768),
}


def embeddings(count: int, columns: int) -> Array:
    """Of unit length and within a cone, with a falling spectrum, and topics of all sizes that overlap."""
    random = np.random.default_rng(0)
    spectrum = np.arange(1, columns + 1, dtype=np.float32) ** -0.4
    topics = random.standard_normal((1000, columns), np.float32)
    popularity = 1 / np.arange(10, 10 + len(topics))
    rows = topics[random.choice(len(topics), count, p=popularity / popularity.sum())]
    rows += 1.5 * random.standard_normal((count, columns), np.float32)
    rows += 1.5 * random.standard_normal(columns, np.float32)
    rotation = np.linalg.qr(random.standard_normal((columns, columns), np.float32))[0]
    rows = (rows * spectrum) @ rotation
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def run_ours(mixtide: Path, work: Path, iterations: int) -> Run:
    options = f"--iterations {iterations} --tolerance 0 --starved keep --device cpu --threads 1 --json"
    files = [work / "embeddings.npy", "--init", work / "embeddings-start.npy", "-o", work / "model.h5"]
    report = run_json(mixtide, "kmeans", *files, *options.split())
    with h5py.File(work / "model.h5") as file:
        return Run(report["rows"], report["iteration_seconds"], file["centroids"][()])


def run_faiss(rows: Array, start: Array, iterations: int, blocks: tuple[int, int]) -> Run:
    faiss.cvar.distance_compute_blas_query_bs, faiss.cvar.distance_compute_blas_database_bs = blocks
    # By default it would train on a subsample.
    model = faiss.Kmeans(
        rows.shape[1],
        len(start),
        niter=iterations,
        min_points_per_centroid=1,
        max_points_per_centroid=1 << 16,
    )
    with threadpool_limits(1):
        model.train(rows, init_centroids=start)
    assert model.iteration_stats is not None and model.centroids is not None
    stamps = [0, *(step["time"] for step in model.iteration_stats)]
    return Run(len(rows), np.diff(stamps).tolist(), model.centroids)


def measure(case: Case, arguments: argparse.Namespace) -> dict[str, float]:
    """Rows a second in each program's fastest iteration."""
    rows = embeddings(case.rows, case.columns)
    start = rows[: case.components]
    np.save(arguments.work / "embeddings.npy", rows)
    np.save(arguments.work / "embeddings-start.npy", start)
    iterations = arguments.iterations
    contenders: list[tuple[str, Callable[[], Run]]] = [
        ("mixtide", partial(run_ours, arguments.programs / "mixtide", arguments.work, iterations)),
        ("scikit-learn", partial(peers.lloyd, rows, start, iterations)),
        *(("faiss", partial(run_faiss, rows, start, iterations, blocks)) for blocks in FAISS_BLOCKS),
    ]
    rates: dict[str, float] = defaultdict(float)
    centres = {}
    for name, run_one in contenders * arguments.rounds:
        run = run_one()
        rate = run.rows / min(run.iteration_seconds)
        log(f"{case}, {name}: {rate / 1e3:,.1f} thousand rows/s")
        rates[name] = max(rates[name], rate)
        centres[name] = run.centres
        moved = np.linalg.norm(centres["mixtide"] - start, axis=1).mean()
        apart = np.linalg.norm(centres["mixtide"] - run.centres, axis=1).mean()
        if not apart < 0.05 * moved:
            sys.exit(f"{case}: centres moved by {moved:.3g}, but are {apart:.3g} from those of {name}")
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=2, help="turns of each program (default 2)")
    parser.add_argument("--iterations", type=positive, default=2, help="in each turn (default 2)")
    arguments = parse_arguments(parser, CASES)
    peak = run_json(arguments.programs / "fma_peak")["float32"]
    goals = Goals()
    table = []
    for case in (CASES[name] for name in arguments.cases):
        rates = measure(case, arguments)
        ratio = rates["mixtide"] / max(rates["scikit-learn"], rates["faiss"])
        share = rates["mixtide"] * 2 * case.components * case.columns / peak
        verdict = goals.judge(f"{case.goal}x", ratio >= case.goal) if case.goal else ""
        cells = [f"{rate / 1e3:,.1f}" for rate in rates.values()]
        table.append([str(case), *cells, f"{share:.0%}", f"{ratio:.2f}x", verdict])
    print(f"{describe_host()}; faiss {faiss.__version__}, {peers.describe()}.")
    print(f"Thousand rows/s in the fastest of {arguments.rounds} x {arguments.iterations} iterations.")
    header = ["Lloyd", "mixtide", "scikit-learn", "faiss", "Of FMA peak", "Ratio to the faster", "Goal"]
    print_table(header, table)
    goals.exit()


if __name__ == "__main__":
    main()
