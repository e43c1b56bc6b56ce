"""Predicts the time, memory and bottleneck of one iteration of EM on a cluster. It measures nothing."""

import argparse
import math
from dataclasses import dataclass

from common import positive, print_table

GB = 1e9
MIB = 1 << 20

# Measured; docs/scaling.md says how.
COLUMNS = 60
COMPONENTS = 2048
CORE_ROWS_PER_SECOND = 110e3
CORE_READ_BYTES_PER_SECOND = 0.37 * GB
PASS_OVER_IDEAL = 1.03
RANK_BYTES = 78 * MIB
THREAD_BYTES = 5.7 * MIB
FILE_BYTES = 139

# An iteration adds four 8-byte words for each sum, up a binary tree and down again. Each step waits for the
# one before, for every piece and every small agreement. The number of steps is an estimate.
SUM_BYTES = 8 * COMPONENTS * (2 * COLUMNS + 1)
BYTES_PER_LEVEL = 2 * 4 * SUM_BYTES
STEPS_PER_LEVEL = 100


@dataclass(frozen=True)
class Cluster:
    """Assumed, with one rank on each node."""

    rows: float
    nodes: int
    cores: int
    memory: float
    storage: float
    link: float
    latency: float
    rows_per_file: float

    def fixed_bytes(self) -> float:
        return RANK_BYTES + self.cores * THREAD_BYTES + FILE_BYTES * self.rows / self.rows_per_file

    def cached(self) -> float:
        return min(max(self.memory - self.fixed_bytes(), 0) * self.nodes / self.data_bytes(), 1)

    def data_bytes(self) -> float:
        return self.rows * COLUMNS * 4

    def seconds(self) -> dict[str, float]:
        """What each resource alone would take."""
        uncached = self.data_bytes() * (1 - self.cached())
        levels = math.ceil(math.log2(self.nodes))
        core_seconds = self.rows / CORE_ROWS_PER_SECOND + uncached / CORE_READ_BYTES_PER_SECOND
        return {
            "compute": core_seconds / (self.nodes * self.cores),
            "storage": uncached / min(self.storage, self.nodes * self.link),
            "reduce": levels * (BYTES_PER_LEVEL / self.link + STEPS_PER_LEVEL * self.latency),
        }

    def row(self) -> list[str]:
        parts = self.seconds()
        # Cached blocks come first and the others are read only just ahead, so only those overlap reading.
        cached_compute = self.cached() * self.rows / CORE_ROWS_PER_SECOND / (self.nodes * self.cores)
        streaming = max(parts["compute"] - cached_compute, parts["storage"])
        total = PASS_OVER_IDEAL * (cached_compute + streaming) + parts["reduce"]
        fits = self.fixed_bytes() <= self.memory
        return [
            f"{self.rows:.0e}",
            str(self.nodes),
            f"{self.storage / GB:g}",
            f"{self.fixed_bytes() / MIB:,.0f}",
            f"{self.cached():.0%}",
            *(f"{seconds:,.1f}" for seconds in parts.values()),
            f"{total:,.0f}" if fits else "",
            max(parts, key=lambda name: parts[name]) if fits else "memory",
        ]


def above_zero(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rows", type=above_zero, nargs="+", default=[1e10, 1e12], help="of each job")
    parser.add_argument("--nodes", type=positive, nargs="+", default=[128, 1000], help="of each job")
    parser.add_argument("--cores", type=positive, default=16, help="on a node")
    parser.add_argument("--memory", type=above_zero, default=8, help="GB on a node")
    parser.add_argument("--storage", type=above_zero, nargs="+", default=[10, 1000], help="GB/s in all")
    parser.add_argument("--link", type=above_zero, default=1.25, help="GB/s of a node")
    parser.add_argument("--latency", type=above_zero, default=100e-6, help="seconds for a message")
    parser.add_argument("--rows-per-file", type=above_zero, default=1e6, help="on average")
    given = parser.parse_args()
    if len(given.rows) != len(given.nodes):
        parser.error("give as many --nodes as --rows")
    node = given.cores, given.memory * GB
    rest = given.link * GB, given.latency, given.rows_per_file
    print(f"A prediction for EM with K={COMPONENTS} on {COLUMNS} float32 columns; times in seconds.")
    header = "Rows,Nodes,Storage GB/s,Fixed MiB,Cached,Compute,Storage,Reduce,Iteration,Bottleneck"
    print_table(
        header.split(","),
        [
            Cluster(rows, nodes, *node, storage * GB, *rest).row()
            for rows, nodes in zip(given.rows, given.nodes, strict=True)
            for storage in given.storage
        ],
    )


if __name__ == "__main__":
    main()
