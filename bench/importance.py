"""Permutation importance: its memory on a 4 GB store of series, and its speed beside scikit-learn's."""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

# These pin OpenBLAS to an older CPU's kernels, which would slow the peer. It reads them as it is loaded.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import h5py
import numpy as np
import zarr
from sklearn.cluster import KMeans
from sklearn.inspection import permutation_importance
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import peers
from common import Goals, describe_host, log, parse_arguments, print_table, run_json, words
from watch import measure

MIB = 1 << 20
CAP_MIB = 512
VARIABLES, STEPS, SERIES_IN_CHUNK = 978, 100, 16
PLANTED = [3, 141, 592, 653, 977]
COLUMNS, COMPONENTS, REPEATS = 60, 256, 5


def write_store(path: Path, labels: np.ndarray) -> int:
    """Series x variables x steps of noise, in which the planted variables are shifted by the label."""
    shape = (len(labels), VARIABLES, STEPS)
    store = zarr.create_array(path, shape=shape, chunks=(SERIES_IN_CHUNK, *shape[1:]), dtype="f4")
    random = np.random.default_rng(0)
    for first in range(0, len(labels), SERIES_IN_CHUNK):
        own = labels[first : first + SERIES_IN_CHUNK]
        values = random.standard_normal((len(own), *shape[1:]), np.float32)
        values[:, PLANTED] += 2 * own[:, None, None].astype("f4")
        store[first : first + len(own)] = values
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def memory(mixtide: Path, work: Path, quick: bool, goals: Goals) -> None:
    count = 1600 if quick else 10_240
    sorted_labels = np.arange(count) * 2 // count
    table = []
    for order, labels in (
        ("sorted", sorted_labels),
        ("mixed", np.random.default_rng(1).permutation(sorted_labels)),
    ):
        if order == "mixed" and quick:
            continue
        log(f"Writing {count * VARIABLES * STEPS * 4 / 1e9:.1f} GB of series with {order} labels")
        stored = write_store(work / "series.zarr", labels)
        np.save(work / "labels.npy", labels)
        data = words(work / "series.zarr", "--feature-axis", 1, "--labels", work / "labels.npy")
        train = "--per-label -k 1 --iterations 1 --subsample 200 --subsample-by sample --device cpu --json"
        run_json(mixtide, "gmm", *data, *train.split(), "-o", work / "model.h5")
        log("Permuting")
        options = f"--repeats 2 --memory {CAP_MIB}M --threads 2 --json"
        run = measure(
            words(mixtide, "importance", work / "model.h5", *data, *options.split(), "-o", work / "out"),
            work,
            256,
        )
        shutil.rmtree(work / "series.zarr")
        if run.status != 0:
            sys.exit(f"importance ended with status {run.status}:\n{run.messages}")
        found = np.array(json.loads(run.output)["importance"])
        planted, other = found[PLANTED].min(), np.delete(found, PLANTED).max()
        table.append(
            [
                order,
                f"{run.wall_seconds:.1f}",
                f"{run.cpu_seconds:.1f}",
                f"{run.bytes_read / stored:.1f}",
                f"{run.peak_bytes / MIB:.0f}",
                goals.judge(f"under {CAP_MIB}", run.peak_bytes <= CAP_MIB * MIB),
                f"{planted:.3g} / {other:.2g}",
                goals.judge("planted first", planted > other),
            ]
        )
    header = ["Labels", "Seconds", "CPU seconds", "Reads of the store", "Peak MiB", "Goal"]
    print_table([*header, "Least planted / greatest other", "Goal"], table)


def save_model(path: Path, peer: Any) -> None:
    with h5py.File(path, "w") as file:
        if isinstance(peer, KMeans):
            file.attrs.update(format_version=1, kind="kmeans")
            file.update(centroids=peer.cluster_centers_.astype(float), counts=np.ones(COMPONENTS))
        else:
            file.attrs.update(format_version=1, kind="gmm", covariance="diag")
            weights = peer.weights_.astype(float)
            file.update(weights=weights / weights.sum(), means=peer.means_, covariances=peer.covariances_)


def speed(mixtide: Path, work: Path, quick: bool, goals: Goals) -> None:
    """On float32 rows, where the peer is fastest. Ours is timed as a whole command."""
    table = []
    cases = [("diag", 0.3, 10_000), ("diag", 2.0, 10_000), ("k-means", 0.3, 50_000)]
    for kind, spread, count in cases:
        random = np.random.default_rng(0)
        centres = spread * random.standard_normal((COMPONENTS, COLUMNS), np.float32)
        rows = centres[random.integers(COMPONENTS, size=50_000)]
        rows += random.standard_normal(rows.shape, np.float32)
        peer: Any = KMeans(COMPONENTS, init=centres, max_iter=1).fit(rows)
        if kind == "diag":
            peer = GaussianMixture(COMPONENTS, covariance_type="diag")
            peer.weights_, peer.means_ = np.full(COMPONENTS, 1 / COMPONENTS, "f4"), centres
            peer.covariances_ = random.uniform(0.8, 1.25, centres.shape).astype("f4")
            peer.precisions_cholesky_ = peer.covariances_**-0.5
        rows = rows[: count // (3 if quick else 1)]
        np.save(work / "rows.npy", rows)
        save_model(work / "model.h5", peer)

        log(f"Timing {kind} on {len(rows):,} rows")
        options = f"--repeats {REPEATS} --threads 1 --json"
        ours = measure(
            words(
                mixtide,
                "importance",
                work / "model.h5",
                work / "rows.npy",
                *options.split(),
                "-o",
                work / "out",
            ),
            work,
            256,
        )
        with threadpool_limits(1):
            began = time.process_time()
            theirs = permutation_importance(peer, rows, None, n_repeats=REPEATS, random_state=0)
            seconds = time.process_time() - began
        if ours.status != 0:
            sys.exit(f"importance ended with status {ours.status}:\n{ours.messages}")
        found = json.loads(ours.output)
        variances = (np.square(found["std"]) + theirs.importances_std**2) / (REPEATS - 1)
        gap = np.sqrt(np.mean((found["importance"] - theirs.importances_mean) ** 2) / variances.mean())
        table.append(
            [
                f"{kind}, {'overlapping' if spread < 1 else 'apart'}, {len(rows):,} rows",
                f"{ours.cpu_seconds:.2f}",
                f"{seconds:.1f}",
                f"{seconds / ours.cpu_seconds:.0f}",
                goals.judge("20 times", seconds >= 20 * ours.cpu_seconds),
                f"{gap:.2f}",
                goals.judge("under 2", gap < 2),
            ]
        )
    header = [f"D={COLUMNS}, K={COMPONENTS}", "mixtide, CPU s", "scikit-learn, CPU s", "Times", "Goal"]
    print_table([*header, "Gap in standard errors", "Goal"], table)


def main() -> None:
    cases = {"memory": memory, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a store of 0.6 GB, and fewer rows")
    arguments = parse_arguments(parser, cases)
    work = (arguments.work / "importance").resolve()
    goals = Goals()
    print(f"{describe_host()}; {peers.describe()}")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    try:
        for name in arguments.cases:
            cases[name]((arguments.programs / "mixtide").resolve(), work, arguments.quick, goals)
    finally:
        shutil.rmtree(work)
    goals.exit()


if __name__ == "__main__":
    main()
