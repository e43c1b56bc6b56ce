"""Counts how often one k-means run finds every cluster of generated data, beside scikit-learn.

A run finds every cluster if each true centre is the nearest one to some fitted centre, and the reverse. Both
programs have one thread. mixtide's time is that of the whole command; scikit-learn's is that of fit() alone.
The first five cases have a goal. The others are run for fewer seeds, and beside --no-relocate.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json
from peers import Array, describe


@dataclass
class Clusters:
    rows: Array  # Sorted by cluster.
    centres: Array

    def found_by(self, fitted: Array) -> bool:
        pairs = [(self.centres, fitted), (fitted, self.centres)]
        return all(len(set(KDTree(among).query(points)[1])) == len(among) for among, points in pairs)


def around(centres: ArrayLike, sizes: ArrayLike, noise: ArrayLike = 1) -> Clusters:
    random = np.random.default_rng(1)
    points = np.asarray(centres, dtype=np.float64)
    shapes = zip(
        points, np.broadcast_to(sizes, len(points)), np.broadcast_to(noise, len(points)), strict=True
    )
    parts = [point + spread * random.normal(size=(size, len(point))) for point, size, spread in shapes]
    return Clusters(np.concatenate(parts), np.array([part.mean(0) for part in parts]))


def scattered(count: int, side: float, gap: float) -> Array:
    random = np.random.default_rng(0)
    centres = random.uniform(0, side, (1, 2))
    while len(centres) < count:
        point = random.uniform(0, side, 2)
        if np.linalg.norm(centres - point, axis=1).min() >= gap:
            centres = np.vstack([centres, point])
    return centres


def grid(side: int, step: float, columns: int = 2) -> Array:
    return step * np.indices([side] * columns, dtype=np.float64).reshape(columns, -1).T


def drawn(count: int, columns: int, scale: float = 1) -> Array:
    return scale * np.random.default_rng(0).normal(size=(count, columns))


def repeated(clusters: Clusters) -> Clusters:
    return Clusters(np.repeat(clusters.rows, 20, axis=0), clusters.centres)


UNBALANCED = [(0, 0), (10, 0), (5, 9), (75, 0), (90, 0), (105, 0), (90, 12), (90, -12)]
WITH_GOALS: dict[str, Callable[[], Clusters]] = {
    "scattered": lambda: around(scattered(50, 45, 4), 150),
    "grid": lambda: around(grid(10, 4), 100),
    "curve": lambda: around([(2 * np.pi * i, 25 * np.sin(2 * np.pi * i / 25)) for i in range(100)], 100),
    "unbalanced": lambda: around(UNBALANCED, [2000] * 3 + [100] * 5, [1] * 3 + [2] * 5),
    "wide": lambda: around(drawn(100, 60), 100),
}
OTHERS: dict[str, Callable[[], Clusters]] = {
    "overlapping": lambda: around(grid(4, 3, columns=3), 300),
    "duplicates": lambda: repeated(around(scattered(40, 60, 6), 10)),
    "tiny-clusters": lambda: around(drawn(30, 20, 10), [20_000] * 5 + [20] * 25),
    "power-law": lambda: around(drawn(200, 16, 6), 10 + 10_000 // np.arange(1, 201)),
    "embeddings": lambda: around(drawn(300, 256, 0.6), 50),
    "many": lambda: around(grid(45, 5), 50),
    "millions": lambda: around(scattered(60, 100, 6), [50_000] * 40 + [2_000] * 20),
}


@dataclass
class Tally:
    found: int
    runs: int
    seconds: float  # The median.

    def __str__(self) -> str:
        return f"{self.found}/{self.runs} in {self.seconds:.3f} s"


def tally(clusters: Clusters, seeds: int, fit: Callable[[int], Callable[[], Array]]) -> Tally:
    """`fit(seed)` is timed, and returns a function that gives the centres."""
    found, seconds = 0, []
    for seed in range(seeds):
        began = time.perf_counter()
        centres = fit(seed)
        seconds.append(time.perf_counter() - began)
        found += clusters.found_by(centres())
    return Tally(found, seeds, statistics.median(seconds))


def ours(arguments: argparse.Namespace, clusters: Clusters, seeds: int, *flags: str) -> Tally:
    data: Path = arguments.work / "optima.npy"
    model: Path = arguments.work / "optima.h5"
    np.save(data, clusters.rows)

    def centres() -> Array:
        with h5py.File(model) as file:
            return file["centroids"][()]

    def fit(seed: int) -> Callable[[], Array]:
        command = [arguments.programs / "mixtide", "kmeans", data, "-k", len(clusters.centres), "-o", model]
        run_json(*command, *flags, "--seed", seed, "--threads", 1, "--device", "cpu", "--fresh", "--json")
        return centres

    result = tally(clusters, seeds, fit)
    data.unlink()
    return result


def scikit_learn(clusters: Clusters, seeds: int, starts: int) -> Tally:
    def fit(seed: int) -> Callable[[], Array]:
        model = KMeans(len(clusters.centres), n_init=starts, random_state=seed).fit(clusters.rows)
        return lambda: model.cluster_centers_

    with threadpool_limits(1):
        return tally(clusters, seeds, fit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=positive, default=100, help="n_init=10 gets a tenth as many")
    parser.add_argument("--other-seeds", type=positive, default=3, help="for the cases without a goal")
    arguments = parse_arguments(parser, WITH_GOALS | OTHERS)
    goals, judged, others = Goals(), [], []
    for case in arguments.cases:
        clusters = (WITH_GOALS | OTHERS)[case]()
        name = "{}: {:,} x {}, K = {}".format(case, *clusters.rows.shape, len(clusters.centres))
        if case in OTHERS:
            tallies = [ours(arguments, clusters, arguments.other_seeds, *f) for f in ([], ["--no-relocate"])]
            others.append([name, *map(str, tallies)])
            log("; ".join(others[-1]))
            continue
        mine = ours(arguments, clusters, arguments.seeds)
        once = scikit_learn(clusters, arguments.seeds, 1)
        best_of_ten = scikit_learn(clusters, -(-arguments.seeds // 10), 10)
        reliable = goals.judge("98 %", 100 * mine.found >= 98 * mine.runs)
        quick = goals.judge("time", mine.seconds <= best_of_ten.seconds)
        judged.append([name, str(mine), str(once), str(best_of_ten), f"{reliable}; {quick}"])
        log("; ".join(judged[-1]))
    start_up = ours(arguments, around([(0, 0)], 2), 9).seconds
    print(f"{describe_host()}; {describe()}\nOur command takes {start_up:.3f} s on two rows.")
    print_table(["Data", "mixtide", "scikit-learn", "with n_init=10", "Goals"], judged)
    print_table(["Data", "mixtide", "with --no-relocate"], others)
    goals.exit()


if __name__ == "__main__":
    main()
