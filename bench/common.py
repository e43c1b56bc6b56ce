"""What the benchmarks share: their command line, running mixtide, and the report."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build"
TWO_RANKS = ["mpirun", "--allow-run-as-root", "-np", "2", "--bind-to", "none", "--oversubscribe"]


def parse_arguments(parser: argparse.ArgumentParser, cases: Collection[str]) -> argparse.Namespace:
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(cases)} (default: all)")
    parser.add_argument("--programs", type=Path, default=BUILD / "bin", help="folder of the built programs")
    parser.add_argument("--work", type=Path, default=BUILD / "bench-data", help="folder for generated files")
    arguments = parser.parse_intermixed_args()
    for name in arguments.cases:
        if name not in cases:
            parser.error(f"there is no case {name}; choose from {', '.join(cases)}")
    arguments.cases = arguments.cases or list(cases)
    arguments.work.mkdir(parents=True, exist_ok=True)
    return arguments


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def words(*parts: object) -> list[str]:
    return [str(part) for part in parts]


def run_json(*parts: object) -> dict[str, Any]:
    """Runs a command that prints one JSON object."""
    done = subprocess.run(words(*parts), capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(words(*parts))} ended with status {done.returncode}:\n{done.stderr}")
    return json.loads(done.stdout)


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def describe_host() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    name = cpu.get("model name", os.uname().machine)
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"
    return f"{name}, {len(os.sched_getaffinity(0))} cores"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """In Markdown, aligned for a terminal too."""
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print()
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")


@dataclass
class Goals:
    """Counts the goals that were missed; any makes the exit status 1."""

    missed: int = 0

    def judge(self, goal: str, met: bool) -> str:
        self.missed += not met
        return f"{goal}: {'met' if met else 'MISSED'}"

    def exit(self) -> None:
        sys.exit(f"\n{self.missed} goal(s) missed." if self.missed else 0)
