"""Runs commands on two threads under --memory 256M, measures them from outside, and reports on the goals."""

import sys
from pathlib import Path

from common import Goals, describe_host, log, print_table, words
from watch import Measured, measure

MIB = 1 << 20
CAP_MIB = 256
OPEN_FILES = 256


class CappedRuns:
    def __init__(self, programs: Path, work: Path) -> None:
        self.mixtide = programs / "mixtide"
        self.work = work
        self.goals = Goals()
        self.runs: list[list[str]] = []
        self.checks: list[list[str]] = []

    def run(self, name: str, *command: object) -> Measured:
        log(f"Running {name}")
        line = words(self.mixtide, *command, "--memory", f"{CAP_MIB}M", "--threads", 2, "--json")
        run = measure(line, self.work, OPEN_FILES)
        if run.status != 0:
            sys.exit(f"{name} ended with status {run.status}:\n{run.messages}")
        row = [name, f"{run.wall_seconds:.2f}", f"{run.cpu_seconds:.1f}", f"{run.peak_bytes / MIB:.0f}"]
        self.runs.append([*row, self.goals.judge(f"under {CAP_MIB}", run.peak_bytes <= CAP_MIB * MIB)])
        return run

    def check(self, what: str, measured: str, goal: str, met: bool) -> None:
        self.checks.append([what, measured, self.goals.judge(goal, met)])

    def report(self) -> None:
        print(describe_host())
        print_table(["Command", "Seconds", "CPU seconds", "Peak MiB", "Goal"], self.runs)
        print_table(["Check", "Measured", "Goal"], self.checks)
        self.goals.exit()
