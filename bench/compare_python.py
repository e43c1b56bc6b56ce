"""Trains with one peer that is a Python library, in a process of its own, so that its memory can be measured.

Arguments: PEER ROWS.npy START ITERATIONS FLOOR OUT.h5. Prints the seconds as JSON. Each peer is imported only
when it is asked for, since Bob has an environment of its own.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import numpy as np

Result = tuple[list[float], dict[str, Any]]  # The seconds of each iteration, and the model's arrays.


def read_mixture(path: str) -> list[Any]:
    with h5py.File(path) as file:
        return [file[name][()].astype(np.float32) for name in ("weights", "means", "covariances")]


def scikit_learn_em(rows: Any, start: str, iterations: int, floor: float) -> Result:
    import peers

    if (
        len(rows) <= 1 << 13
    ):  # Its second iteration overfits so few, so the first must not pay for warming up.
        peers.em(rows, peers.Mixture(*read_mixture(start)), 1, floor)
    run = peers.em(rows, peers.Mixture(*read_mixture(start)), iterations, floor)
    assert run.mixture is not None
    model = {"weights": run.mixture.weights, "means": run.mixture.means, "covariances": run.mixture.variances}
    return run.iteration_seconds, model


def bob_em(rows: Any, start: str, iterations: int, floor: float) -> Result:
    """The steps of fit() on a dask array whose chunks stay in the cache, without dask's scheduler."""
    from bob.learn.em import gmm

    weights, means, variances = read_mixture(start)
    updates = {f"update_{part}": True for part in ("means", "variances", "weights")}
    machine = gmm.GMMMachine(len(weights), mean_var_update_threshold=floor, **updates)
    machine.weights, machine.means, machine.variances = weights, means, variances
    seconds = []
    for _ in range(iterations):
        began = time.perf_counter()
        gmm.m_step((gmm.e_step(rows[i : i + 1024], machine) for i in range(0, len(rows), 1024)), machine)
        seconds.append(time.perf_counter() - began)
    return seconds, {"weights": machine.weights, "means": machine.means, "covariances": machine.variances}


def scikit_learn_kmeans(algorithm: str, rows: Any, start: str, iterations: int, _: float) -> Result:
    from sklearn.cluster import KMeans

    centres = np.load(start).astype(np.float32)
    model = KMeans(len(centres), init=centres, n_init=1, tol=0, max_iter=iterations, algorithm=algorithm)
    began = time.perf_counter()
    model.fit(rows)
    seconds = time.perf_counter() - began
    return [seconds / model.n_iter_] * model.n_iter_, {"centroids": model.cluster_centers_}


def faiss_kmeans(rows: Any, start: str, iterations: int, _: float) -> Result:
    from embeddings import FAISS_BLOCKS, run_faiss

    centres = np.load(start).astype(np.float32)
    trials = {blocks: run_faiss(rows[: 1 << 15], centres, 2, blocks) for blocks in FAISS_BLOCKS}
    blocks = min(trials, key=lambda blocks: min(trials[blocks].iteration_seconds))
    run = run_faiss(rows, centres, iterations, blocks)
    return run.iteration_seconds, {"centroids": run.centres}


PEERS: dict[str, Callable[[Any, str, int, float], Result]] = {
    "scikit-learn": scikit_learn_em,
    "Bob": bob_em,
    "scikit-learn, Lloyd": partial(scikit_learn_kmeans, "lloyd"),
    "scikit-learn, Elkan": partial(scikit_learn_kmeans, "elkan"),
    "faiss": faiss_kmeans,
}


def main() -> None:
    peer, rows, start, iterations, floor, out = sys.argv[1:]
    seconds, model = PEERS[peer](np.load(rows), start, int(iterations), float(floor))
    with h5py.File(out, "w") as file:
        file.update({name: np.asarray(values, np.float64) for name, values in model.items()})
    print(json.dumps({"iteration_seconds": seconds}))


if __name__ == "__main__":
    main()
