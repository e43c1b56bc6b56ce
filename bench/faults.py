"""Kills, freezes or signals a random rank at a random moment, and resumes on another number of ranks."""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from common import BUILD, Goals, log, positive, print_table, words

BLOCKS = 12
READ_MS = 8  # With no block cached, this bounds how many blocks fit into an interval on any machine.
INTERVAL_MS = 40
PATIENCE = 120  # Seconds after which a job counts as hanging.
TRAIN = "gmm rows.npy -k 3 --kmeans-iterations 2 --iterations 2 --tolerance 0 --restarts 2 --device cpu"
EARLIER_MODEL = b"an earlier model"
FAULTS = {
    "kill": [signal.SIGKILL],
    "freeze": [signal.SIGSTOP],
    "signal": [signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT],
}
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader "
    "--mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0"
)


class FailureError(Exception):
    """A promise was broken."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise FailureError(complaint)


@dataclass
class Job:
    """One start of the training command in a folder."""

    process: subprocess.Popen[bytes]
    folder: Path

    def blocks_read(self) -> int:
        return (self.folder / "reads").stat().st_size

    def ranks(self) -> list[int]:
        listed = subprocess.run(words("pgrep", "-P", self.process.pid), capture_output=True)
        return sorted(map(int, listed.stdout.split()))

    def errors(self) -> str:
        return (self.folder / "errors").read_text(errors="replace")

    def wait(self) -> int:
        try:
            return self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise FailureError(f"it hangs:\n{self.errors()}") from None


@dataclass
class Outcome:
    stage: str
    fault: str
    redone: int = 0
    allowed: int = 1
    mid_run: bool = False  # Whether a checkpoint was resumed.
    complaint: str = ""


class Trials:
    def __init__(self, programs: Path, work: Path) -> None:
        self.mixtide = programs.resolve() / "mixtide"
        self.shim = programs.resolve().parent / "lib" / "libfault_shim.so"
        self.work = work.resolve()
        self.work.mkdir(parents=True, exist_ok=True)
        # Blocks of 4 MiB, so that the slack in a budget cannot cache one.
        random = np.random.default_rng(0)
        rows = random.normal(size=(BLOCKS * 4096, 128))
        # Clear clusters keep the search for optima short.
        rows += random.normal(size=(3, 128))[random.integers(3, size=len(rows))]
        np.save(self.work / "rows.npy", rows)
        self.plans: dict[tuple[int, int, bool], dict[str, Any]] = {}
        folder = self.new_folder("plain")
        with self.start(folder, 1, 1, "--trace trace.json") as job:
            require(job.wait() == 0, job.errors())
            self.blocks = job.blocks_read()
        self.model = (folder / "model.h5").read_bytes()
        self.stages = self.find_stages(json.loads((folder / "trace.json").read_text())["traceEvents"])

    def least_memory(self, ranks: int, threads: int, options: str) -> int:
        key = (ranks, threads, "--trace" in options)
        if key not in self.plans:
            command = f"{TRAIN} --threads {threads} {options} -o model.h5 --dry-run --json"
            done = subprocess.run(
                words(*MPIRUN.split(), "-n", ranks, self.mixtide, *command.split()),
                cwd=self.work,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                check=True,
            )
            self.plans[key] = json.loads(done.stdout)
        plan = self.plans[key]
        return sum(one["bytes"] for one in plan["reservations"] if one["name"] != "block cache") + (2 << 20)

    def find_stages(self, events: list[dict[str, Any]]) -> dict[str, range]:
        """For each stage, how many blocks may have been read when it is hit."""
        computed = [event["ts"] for event in events if event["name"] == "compute"]
        require(len(computed) == self.blocks, f"{len(computed)} blocks were computed, but {self.blocks} read")
        stages = {"start-up": range(1)}
        for event in events:
            if event["name"] in self.plans[1, 1, True]["stages"][2:-1]:
                begin, end = event["ts"], event["ts"] + event["dur"]
                first, last = (sum(moment < edge for moment in computed) for edge in (begin, end))
                stages[event["name"]] = range(first + 1, last)
        return stages | {"save": range(self.blocks, self.blocks + 1)}

    def new_folder(self, name: str) -> Path:
        folder = self.work / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "rows.npy").symlink_to(self.work / "rows.npy")
        (folder / "model.h5").write_bytes(EARLIER_MODEL)
        (folder / "reads").touch()
        return folder

    @contextlib.contextmanager
    def start(self, folder: Path, ranks: int, threads: int, options: str) -> Iterator[Job]:
        memory = self.least_memory(ranks, threads, options)
        command = f"{TRAIN} --threads {threads} --memory {memory} -o model.h5 {options}"
        shim = [f"LD_PRELOAD={self.shim}", "FAULT_READ_LOG=reads", f"FAULT_READ_MS={READ_MS}"]
        with (
            open(folder / "errors", "wb") as errors,
            subprocess.Popen(
                words(*MPIRUN.split(), "-n", ranks, "env", *shim, self.mixtide, *command.split()),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            ) as process,
        ):
            job = Job(process, folder)
            try:
                yield job
            finally:
                for pid in [*job.ranks(), process.pid] if process.poll() is None else []:
                    send(pid, signal.SIGKILL)

    def run(self, seed: int) -> Outcome:
        """Stages and faults take turns, so that few runs cover them all; the rest is drawn."""
        stages = list(self.stages)
        outcome = Outcome(
            stages[seed % len(stages)], list(FAULTS)[(seed + seed // len(stages)) % len(FAULTS)]
        )
        try:
            self.try_once(random.Random(seed), self.new_folder(f"run-{seed}"), outcome)
            shutil.rmtree(self.work / f"run-{seed}")
        except FailureError as failure:
            outcome.complaint = str(failure)
        log(f"{seed}: {outcome.fault} in {outcome.stage}, {outcome.redone} blocks redone {outcome.complaint}")
        return outcome

    def try_once(self, draw: random.Random, folder: Path, outcome: Outcome) -> None:
        # It takes a second rank to notice a frozen one.
        ranks = draw.randint(2 if outcome.fault == "freeze" else 1, 4)
        threads = draw.randint(1, 2)
        every = f"--checkpoint-every {INTERVAL_MS}ms"
        stall = " --stall-timeout 3s" if outcome.fault == "freeze" else ""
        with self.start(folder, ranks, threads, every + stall) as job:
            status = self.strike(draw, job, ranks, outcome)
        finished = (folder / "model.h5").read_bytes() == self.model
        require(finished or (folder / "model.h5").read_bytes() == EARLIER_MODEL, "the model is damaged")
        require(finished or status != 0, "it ended well without a model")
        if not finished and outcome.fault != "kill" and outcome.stage != "start-up":
            require(status == 75, f"its status is {status}:\n{job.errors()}")
        if finished and not (folder / "model.h5.checkpoint").exists():
            return

        others = draw.choice([count for count in (1, 2, 3, 4) if count != ranks])
        with self.start(folder, others, draw.randint(1, 2), every) as job:
            require(job.wait() == 0, f"it does not resume:\n{job.errors()}")
        require((folder / "model.h5").read_bytes() == self.model, "the model differs")
        require(not (folder / "model.h5.checkpoint").exists(), "the checkpoint remains")
        outcome.mid_run = "Resuming" in job.errors()
        if not finished:
            outcome.redone = job.blocks_read() - self.blocks
            outcome.allowed = ranks * threads * (INTERVAL_MS // READ_MS + 1)
            require(0 <= outcome.redone <= outcome.allowed, f"of {outcome.allowed} that fit into an interval")

    def strike(self, draw: random.Random, job: Job, ranks: int, outcome: Outcome) -> int:
        blocks = draw.choice(self.stages[outcome.stage])
        deadline = time.monotonic() + PATIENCE

        def go_on() -> bool:
            time.sleep(0.002)
            return job.process.poll() is None and time.monotonic() < deadline

        while len(pids := job.ranks()) < ranks:
            require(go_on(), f"it does not start:\n{job.errors()}")
        while job.blocks_read() < blocks:
            require(go_on() or job.blocks_read() >= blocks, f"it ended before the fault:\n{job.errors()}")
        time.sleep(draw.uniform(0, 0.1 if outcome.stage == "start-up" else 3 * READ_MS / 1000))
        send(draw.choice(pids), draw.choice(FAULTS[outcome.fault]))
        return job.wait()


def send(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=positive, default=200, help="default 200")
    parser.add_argument("--first", type=int, default=0, help="the first run's seed (default 0)")
    parser.add_argument("--together", type=positive, default=3, help="runs at a time (default 3)")
    parser.add_argument("--programs", type=Path, default=BUILD / "bin", help="folder of the built programs")
    parser.add_argument("--work", type=Path, default=BUILD / "bench-data" / "faults", help="for its files")
    arguments = parser.parse_args()
    trials = Trials(arguments.programs, arguments.work)
    with ThreadPoolExecutor(arguments.together) as pool:
        outcomes = list(pool.map(trials.run, range(arguments.first, arguments.first + arguments.runs)))

    goals = Goals()
    rows = []
    for stage in trials.stages:
        hits = [outcome for outcome in outcomes if outcome.stage == stage]
        faults = Counter(outcome.fault for outcome in hits)
        worst = max((outcome.redone / outcome.allowed for outcome in hits), default=0)
        good = bool(hits) and not any(outcome.complaint for outcome in hits)
        counts = [*(faults[fault] for fault in FAULTS), sum(outcome.mid_run for outcome in hits)]
        rows.append(words(stage, *counts, f"{worst:.0%}", goals.judge("same bits, no hang", good)))
    print_table(["Stage", *FAULTS, "Resumed a checkpoint", "Most redone, of an interval", "Goal"], rows)
    goals.exit()


if __name__ == "__main__":
    main()
