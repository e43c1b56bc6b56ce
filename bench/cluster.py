"""Measures passes on ranks of mixed speed, and the messages that 2 to 64 ranks send."""

import argparse
import json
import re
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from common import Goals, describe_host, log, parse_arguments, print_table, run_json, words

GOAL = 1.15
COLUMNS = 60
COMPONENTS = 256
BLOCKS = 192
BLOCK_ROWS = 4096
RANKS = (2, 4, 8, 16, 32, 64)


def mpirun(*options: object) -> list[str]:
    return words("mpirun", "--allow-run-as-root", "--bind-to", "none", "--oversubscribe", *options)


@dataclass
class Traffic:
    """Sent in one iteration of EM, by the average rank and by the busiest."""

    ranks: int
    seconds: float
    mean_messages: float
    most_messages: float
    mean_bytes: float
    most_bytes: float
    peak_memory_bytes: int


class Bench:
    def __init__(self, programs: Path, work: Path) -> None:
        self.programs = programs
        self.mixtide = programs / "mixtide"
        self.data = work / "cluster" / "train.csv"
        self.start = work / "cluster" / "start.h5"
        self.model = work / "cluster" / "model.h5"
        self.goals = Goals()

    def prepare(self) -> None:
        if self.start.exists():
            return
        shape = f"--speakers {BLOCKS // 8} --utterances 8 --rows {BLOCK_ROWS} --columns {COLUMNS}"
        run_json(self.mixtide, "mock", self.data.parent, *shape.split(), "--dtype", "float32", "--json")
        options = f"-k {COMPONENTS} --init random --no-relocate --iterations 1 --device cpu --json"
        run_json(self.mixtide, "gmm", self.data, *options.split(), "-o", self.start)

    def em(self, iterations: int) -> list[str]:
        options = f"--iterations {iterations} --tolerance 0 --starved keep --threads 1 --device cpu --json"
        options += " --checkpoint-every never"
        return words(self.mixtide, "gmm", self.data, "--init", self.start, "-o", self.model, *options.split())

    def slow_rank(self) -> None:
        found = run_json(*mpirun("-np", 4), self.programs / "uneven_ranks")
        ratios = [took / ideal for took, ideal in zip(found["seconds"], found["ideal"], strict=True)]
        print("\nFour ranks, 400 blocks that sleep 10 ms, or 40 ms on the last rank. Equal shares take 4 s.")
        print_table(
            ["Pass", "Seconds", "Ideal", "Ratio", "Goal"],
            [
                [str(i + 1), f"{found['seconds'][i]:.3f}", f"{found['ideal'][i]:.3f}", f"{ratio:.3f}"]
                + [self.goals.judge(f"{GOAL}x", ratio <= GOAL)]
                for i, ratio in enumerate(ratios)
            ],
        )

    def old_cpu(self) -> None:
        """Real iterations on two cores, of which one keeps to 128-bit vectors."""
        self.prepare()
        narrow = ["env", "MIXTIDE_VECTOR_BITS=128"]
        fast, slow = (
            statistics.median(run_json(*prefix, *self.em(3))["iteration_seconds"]) for prefix in ([], narrow)
        )
        both = run_json(*mpirun("-np", 1), *self.em(7), ":", "-np", 1, *narrow, *self.em(7))
        took = statistics.median(both["iteration_seconds"])
        ideal = 1 / (1 / fast + 1 / slow)
        print("\nSeconds per iteration of EM on two ranks, one of them with 128-bit vectors.")
        cells = [f"{value:.3f}" for value in (fast, slow, slow / 2, ideal, took, took / ideal)]
        print_table(
            ["Fast alone", "Slow alone", "Equal shares", "Ideal", "Both", "Ratio", "Goal"],
            [[*cells, self.goals.judge(f"{GOAL}x", took <= GOAL * ideal)]],
        )

    def count(self, ranks: int, iterations: int) -> tuple[dict[str, Any], list[tuple[int, int]]]:
        """The report, and each rank's messages and bytes, as Open MPI counts them below its collectives."""
        with tempfile.TemporaryDirectory() as folder:
            settings = {"enable": 1, "enable_output": 3, "filename": f"{folder}/sent"}
            options = [word for key in settings for word in ("--mca", f"pml_monitoring_{key}", settings[key])]
            report = run_json(
                *mpirun("-np", ranks, "--mca", "pml", "ob1,monitoring", *options), *self.em(iterations)
            )
            sent = []
            for rank in range(ranks):
                text = Path(folder, f"sent.{rank}.prof").read_text()
                lines = re.findall(r"^[EI]\t\d+\t\d+\t(\d+) bytes\t(\d+) msgs", text, re.MULTILINE)
                if not lines:
                    sys.exit(f"Open MPI counted no messages of rank {rank}")
                sent.append((sum(int(line[1]) for line in lines), sum(int(line[0]) for line in lines)))
        return report, sent

    def traffic(self, ranks: int, few: int, many: int) -> Traffic:
        """The difference of two runs leaves out starting and ending."""
        before = self.count(ranks, few)[1]
        report, after = self.count(ranks, many)
        messages, sizes = (
            [(new[part] - old[part]) / (many - few) for old, new in zip(before, after, strict=True)]
            for part in (0, 1)
        )
        figures = statistics.mean(messages), max(messages), statistics.mean(sizes), max(sizes)
        return Traffic(
            ranks, statistics.median(report["iteration_seconds"]), *figures, report["peak_memory_bytes"]
        )

    def messages(self, counts: list[int]) -> None:
        self.prepare()
        few, many = 1, 5
        run_json(*self.em(many))
        alone = self.model.read_bytes()
        rows = []
        for ranks in counts:
            self.model.unlink()
            one = self.traffic(ranks, few, many)
            log(json.dumps(asdict(one)))
            rows.append(
                [str(ranks), f"{one.seconds:.2f}", f"{one.mean_messages:.0f}", f"{one.most_messages:.0f}"]
                + [f"{size / 2**20:.2f}" for size in (one.mean_bytes, one.most_bytes)]
                + [self.goals.judge("same bits", self.model.read_bytes() == alone)]
            )
        print(f"\nSent per rank in an iteration of EM: {BLOCKS} blocks, K={COMPONENTS}, D={COLUMNS}.")
        print_table(["Ranks", "Seconds", "Messages", "Most", "MiB", "Most", "Goal"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", choices=RANKS, default=RANKS, help="for messages")
    arguments = parse_arguments(parser, ["slow-rank", "old-cpu", "messages"])
    bench = Bench(arguments.programs, arguments.work)
    print(f"{describe_host()}.")
    if "slow-rank" in arguments.cases:
        bench.slow_rank()
    if "old-cpu" in arguments.cases:
        bench.old_cpu()
    if "messages" in arguments.cases:
        bench.messages(arguments.ranks)
    bench.goals.exit()


if __name__ == "__main__":
    main()
