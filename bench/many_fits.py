"""Tens of thousands of fits of tiny tables in one process: what they hold, and how fast they are.

Every fit is diagonal, has 2 to 5 components, starts from k-means and makes ten iterations on a bootstrap
resample. scikit-learn's loop is timed both ways on the same cores, with threads and as one process for each
core, and the faster counts. The loop over mixtide.GaussianMixture, which uses one core, is there for what it
holds. On the wide table it takes a quarter of an hour.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json, words

SHAPES = {"wide": (100, 4000), "narrow": (133, 20)}
COMPONENTS = (2, 3, 4, 5)
MOST_GROWTH = 2e6
LEAST_RATIO = 10


@dataclass
class Held:
    resident: int
    threads: int
    files: int
    peak: int = 0


def held_by(process: int | str) -> Held:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return Held(
        1024 * int(status["VmRSS"].split()[0]),
        int(status["Threads"]),
        len(os.listdir(f"/proc/{process}/fd")),
        1024 * int(status["VmHWM"].split()[0]),
    )


def growth(early: list[Held], late: list[Held]) -> Held:
    """Of the resident memory's peak, and of the usual threads and files: saving opens one for a moment."""
    return Held(
        max(one.resident for one in late) - max(one.resident for one in early),
        min(one.threads for one in late[-len(early) :]) - min(one.threads for one in early),
        min(one.files for one in late[-len(early) :]) - min(one.files for one in early),
    )


def loop(library: str, path: Path, fits: int, settled: int) -> dict[str, Any]:
    """In a process of its own."""
    rows, random = np.load(path), np.random.default_rng(0)
    warnings.simplefilter("ignore")
    options: dict[str, Any] = {"covariance_type": "diag", "max_iter": 10, "tol": 0}
    if library == "mixtide":
        from mixtide import GaussianMixture

        options |= {"relocate": False, "init_params": "k-means++"}
    else:
        from sklearn.mixture import GaussianMixture  # type: ignore[no-redef]
    samples: list[Held] = []
    for fit in range(-4, fits):
        if fit == 0:
            began = time.perf_counter()
        resample = rows[random.integers(len(rows), size=len(rows))]
        GaussianMixture(COMPONENTS[fit % 4], random_state=fit + 4, **options).fit(resample)
        if (fit + 1) % max(settled // 4, 1) == 0 and fit >= 0:
            samples.append(held_by("self"))
    return {"seconds": time.perf_counter() - began} | vars(growth(samples[:4], samples[3:]))


def loop_command(library: str, path: Path, fits: int, settled: int) -> list[str]:
    return words(sys.executable, __file__, "--loop", library, path, fits, settled)


def scikit_learn_rate(path: Path, fits: int, cores: int) -> float:
    command = loop_command("sklearn", path, fits, 4)
    threaded = fits / run_json(*command)["seconds"]
    alone = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, env=alone) for _ in range(cores)]
    return float(max(threaded, sum(fits / json.loads(one.communicate()[0])["seconds"] for one in processes)))


def watch_select(arguments: argparse.Namespace, way: str, path: Path, fits: int) -> tuple[float, list[Held]]:
    """Its seconds from start to exit, and what it held all the while."""
    search = (
        f"-k 2-5 --bootstrap {fits // 4} --iterations 10 --tolerance 0 --device cpu --quiet --fresh".split()
    )
    command = words(arguments.programs / "mixtide", "select", path, *search, "-o", arguments.work / "search")
    if way == "mixtide.select":
        options = (
            f"n_components=range(2, 6), covariance_type='diag', bootstrap={fits // 4}, max_iter=10, tol=0"
        )
        code = f"import mixtide, numpy, sys; mixtide.select(numpy.load(sys.argv[1]), {options}, device='cpu')"
        command = words(sys.executable, "-c", code, path)
    samples, began = [], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                samples.append(held_by(process.pid))
            except (OSError, KeyError):  # It has just ended.
                break
            time.sleep(0.01)
    if process.returncode != 0:
        sys.exit(f"select ended with status {process.returncode}")
    return time.perf_counter() - began, samples


def select_growth(short: list[Held], long: list[Held]) -> Held:
    """The long run against one of only the first fits. For memory, the worse of its peak and its median."""

    def usual(samples: list[Held], name: str) -> int:
        """While it fits, which is when it has the most threads; Python first spends a while on imports."""
        most = max(one.threads for one in samples)
        fitting = [one for one in samples if one.threads == most]
        return int(np.median([getattr(one, name) for one in fitting[len(fitting) // 2 :]]))

    return Held(
        max(long[-1].peak - short[-1].peak, usual(long, "resident") - usual(short, "resident")),
        max(one.threads for one in long) - max(one.threads for one in short),
        usual(long, "files") - usual(short, "files"),
    )


def main() -> None:
    if sys.argv[1:2] == ["--loop"]:
        print(json.dumps(loop(sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5]))))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=positive, default=50_000)
    parser.add_argument("--python-fits", type=int, help="in the loop (default: --fits); 0 for none")
    parser.add_argument("--quick", action="store_true", help="fewer fits")
    arguments = parse_arguments(parser, SHAPES)
    fits, settled = (arguments.fits // 10, 1000) if arguments.quick else (arguments.fits, 1000)
    cores, goals, table = len(os.sched_getaffinity(0)), Goals(), []

    for name in arguments.cases:
        rows, columns = SHAPES[name]
        random, path = np.random.default_rng(0), arguments.work / f"many-fits-{name}.npy"
        centres = random.normal(size=(3, columns))
        np.save(path, centres[random.integers(3, size=rows)] + random.normal(size=(rows, columns)))
        log(f"{name}: scikit-learn")
        peer = scikit_learn_rate(path, 40 if name == "wide" else 300, cores)
        runs = []
        for way in ("select", "mixtide.select"):
            log(f"{name}: {way}")
            seconds, samples = watch_select(arguments, way, path, fits)
            first_samples = watch_select(arguments, way, path, settled)[1]
            runs.append((way, fits, seconds, select_growth(first_samples, samples)))
        python_fits = fits if arguments.python_fits is None else arguments.python_fits
        if python_fits > 0:
            log(f"{name}: a loop over mixtide.GaussianMixture")
            found = run_json(*loop_command("mixtide", path, python_fits, min(settled, python_fits // 2)))
            runs.append(("Python loop", python_fits, found.pop("seconds"), Held(**found)))
        for way, count, seconds, grown in runs:
            ratio = count / seconds / peer
            verdicts = [
                goals.judge("steady", grown.resident < MOST_GROWTH and max(grown.threads, grown.files) <= 0)
            ]
            verdicts += [goals.judge(f"{LEAST_RATIO}x", ratio >= LEAST_RATIO)] if way == "select" else []
            figures = [
                f"{count / seconds:.0f}",
                f"{peer:.1f}",
                f"{ratio:.1f}",
                f"{grown.resident / 1e6:+.2f}",
            ]
            table.append(
                words(
                    f"{rows} x {columns}",
                    way,
                    count,
                    *figures,
                    grown.threads,
                    grown.files,
                    ", ".join(verdicts),
                )
            )

    print(describe_host())
    header = [
        "Table",
        "From",
        "Fits",
        "Fits/s",
        "scikit-learn",
        "Ratio",
        "MB grown",
        "Threads grown",
        "Files grown",
        "Goals",
    ]
    print_table(header, table)
    goals.exit()


if __name__ == "__main__":
    main()
