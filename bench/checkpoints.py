"""Measures what checkpoints cost, as time that the ranks spend outside their kernels."""

import argparse
import json
import math
from dataclasses import dataclass
from pathlib import Path

from common import BUILD, TWO_RANKS, Goals, describe_host, positive, print_table, run_json

OFTEN = 1  # Seconds between checkpoints in the run that prices one.
DEFAULT_INTERVAL = 60


@dataclass
class Run:
    seconds: float
    idle: float  # The mean over the ranks.
    checkpoints: int


def train(mixtide: Path, work: Path, iterations: int, every: str) -> Run:
    """Wall time drifts by several percent on a shared host, but the gaps between blocks do not."""
    trace = work / "trace.json"
    options = f"-k 2048 --init random --no-relocate --iterations {iterations} --tolerance 0"
    options += " --threads 1 --device cpu --fresh"
    run_json(
        *TWO_RANKS,
        mixtide,
        "gmm",
        work / "train.csv",
        *options.split(),
        "--checkpoint-every",
        every,
        "--trace",
        trace,
        "--json",
        "-o",
        work / "model.h5",
    )
    events = json.loads(trace.read_text())["traceEvents"]
    stage = next(event for event in events if event["name"] == "EM" and event["pid"] == 0)
    inside = [
        event for event in events if stage["ts"] <= event.get("ts", -math.inf) < stage["ts"] + stage["dur"]
    ]
    busy = sum(event["dur"] for event in inside if event["name"] == "compute") / 2
    saves = sum(event["name"] == "checkpoint" and event["pid"] == 0 for event in inside)
    return Run(stage["dur"] / 1e6, (stage["dur"] - busy) / 1e6, saves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=positive, default=3, help="in each run (default 3)")
    parser.add_argument("--programs", type=Path, default=BUILD / "bin", help="folder of the built programs")
    parser.add_argument(
        "--work", type=Path, default=BUILD / "bench-data" / "checkpoints", help="for its files"
    )
    arguments = parser.parse_args()
    mixtide = arguments.programs / "mixtide"
    run_json(mixtide, "mock", arguments.work, "--speakers=10", "--utterances=4", "--rows=17226", "--json")

    runs = {
        every: train(mixtide, arguments.work, arguments.iterations, every)
        for every in ("never", f"{DEFAULT_INTERVAL}s", f"{OFTEN}s")
    }
    never, default, often = runs.values()
    standing = (default.idle - never.idle) / never.seconds
    each = (often.idle - default.idle) / (often.checkpoints - default.checkpoints)
    cost = standing + each / DEFAULT_INTERVAL
    print(f"{describe_host()}. EM at K=2048 on 689,040 rows x 60 columns, two ranks.")
    print_table(
        ["--checkpoint-every", "Seconds", "Outside kernels", "Checkpoints"],
        [
            [every, f"{run.seconds:.2f}", f"{run.idle:.3f}", str(run.checkpoints)]
            for every, run in runs.items()
        ],
    )
    goals = Goals()
    print(
        f"\nBeing ready costs {standing:.2%} and one checkpoint {each * 1e3:.0f} ms: {cost:.2%} at the "
        f"default interval ({goals.judge('under 1%', cost < 0.01)})."
    )
    goals.exit()


if __name__ == "__main__":
    main()
