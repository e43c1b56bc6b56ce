"""The Python estimators: small fits beside scikit-learn's, memory on a large array, the wait after Ctrl-C."""

import argparse
import multiprocessing
import os
import signal
import statistics
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import mixtide
import numpy as np
import sklearn.cluster
import sklearn.mixture

from common import Goals, describe_host, parse_arguments, print_table

MIB = 1 << 20


def status_bytes(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(key)).split()[1]) << 10


def large_rows(gigabytes: float) -> Any:
    rows = np.empty((round(gigabytes * 1e9 / 240), 60), np.float32)
    random = np.random.default_rng(0)
    centres = random.normal(size=(64, 60)).astype(np.float32)
    for first in range(0, len(rows), 1 << 14):
        part = rows[first : first + (1 << 14)]
        random.random(out=part, dtype=np.float32)
        part += centres[random.integers(64, size=len(part))]
    return rows


def added_by_fit(gigabytes: float, name: str, options: dict[str, Any], strided: bool) -> tuple[int, float]:
    """In a new process: by how much its peak during the fit exceeds what it held before, and the seconds."""
    warnings.simplefilter("ignore")
    estimator = getattr(mixtide, name)(16, max_iter=2, relocate=False, **options)
    rows = large_rows(gigabytes)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, began = status_bytes("VmRSS"), time.perf_counter()
    estimator.fit(rows[:, :-1] if strided else rows)
    return status_bytes("VmHWM") - before, time.perf_counter() - began


def memory(arguments: argparse.Namespace, goals: Goals) -> None:
    mixture = {"covariance_type": "diag", "init_params": "random_from_data"}
    table = []
    for name, options, cap, strided in [
        ("GaussianMixture", mixture, 64, False),
        ("KMeans", {}, 64, False),
        ("KMeans", {}, 512, False),
        ("GaussianMixture", mixture, 256, True),
    ]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            task = (arguments.gigabytes, name, options | {"memory": cap * MIB}, strided)
            added, seconds = pool.apply(added_by_fit, task)
        row = [name, "strided" if strided else "dense", f"{seconds:.1f}", f"{added / MIB:.0f}"]
        table.append([*row, goals.judge(f"at most {cap}", added <= cap * MIB)])
    print_table(["Estimator", f"Array of {arguments.gigabytes:g} GB", "Seconds", "MiB added", "Goal"], table)


def small(_arguments: argparse.Namespace, goals: Goals) -> None:
    random = np.random.default_rng(0)
    noise = random.normal(size=(200, 20))
    kinds: dict[str, tuple[Any, str, dict[str, Any]]] = {
        "KMeans": (sklearn.cluster, "KMeans", {}),
        "MiniBatchKMeans": (sklearn.cluster, "MiniBatchKMeans", {}),
        "GaussianMixture": (sklearn.mixture, "GaussianMixture", {}),
        "GaussianMixture, diag": (sklearn.mixture, "GaussianMixture", {"covariance_type": "diag"}),
    }
    table = []
    for data, rows in {
        "three clusters": noise + 3 * random.normal(size=(3, 20))[np.arange(200) % 3],
        "noise": noise,
    }.items():
        for title, (peer, name, options) in kinds.items():
            times: list[list[float]] = [[], []]
            for seed in range(100):
                for library, spent in zip((mixtide, peer), times, strict=True):
                    began = time.perf_counter()
                    getattr(library, name)(3, random_state=seed, **options).fit(rows)
                    spent.append(time.perf_counter() - began)
            ours, theirs = (1e3 * statistics.median(spent) for spent in times)
            table.append(
                [title, data, f"{ours:.2f}", f"{theirs:.2f}", goals.judge("no longer", ours <= theirs)]
            )
    print_table(["200 x 20, K=3", "Data", "mixtide, ms", "scikit-learn, ms", "Goal"], table)


def wait_after_signal(work: Callable[[], object], delay: float) -> float:
    sent: list[float] = []

    def send() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(delay, send)
    timer.start()
    try:
        work()
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    raise RuntimeError("the fit ended before the signal")


def interrupt(_arguments: argparse.Namespace, goals: Goals) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rows = large_rows(0.05)
    endless: dict[str, Any] = {"tol": 0, "max_iter": 10**6, "n_init": 100}
    table = []
    for estimator in (
        mixtide.KMeans(4096, **endless),
        mixtide.GaussianMixture(2048, covariance_type="diag", **endless),
        mixtide.GaussianMixture(256, init_params="random_from_data", relocate=False, **endless),
    ):
        longest = max(wait_after_signal(partial(estimator.fit, rows), delay) for delay in (0.2, 1, 2.5, 5))
        title = f"{type(estimator).__name__}, {getattr(estimator, 'covariance_type', 'Lloyd')}"
        table.append([title, f"{longest:.2f}", goals.judge("within 1 s", longest <= 1)])
    print_table(["Ctrl-C, four times", "Longest wait, s", "Goal"], table)


def main() -> None:
    cases = {"small": small, "memory": memory, "interrupt": interrupt}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4, help="size of the large array (default: 4)")
    arguments = parse_arguments(parser, cases)
    print(describe_host())
    goals = Goals()
    for name in arguments.cases:
        cases[name](arguments, goals)
    goals.exit()


if __name__ == "__main__":
    main()
