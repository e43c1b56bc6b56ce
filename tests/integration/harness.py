"""Starts programs, alone or under mpirun, and reads and writes their files."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

BUILD = Path(os.environ.get("MIXTIDE_BUILD", Path(__file__).parents[2] / "build")).resolve()
PROGRAM = BUILD / "bin" / "mixtide"
MIB = 1 << 20

# Open MPI 4 and 5: as root, with more ranks than cores, on shared memory, and without waiting seconds to
# kill ranks that have already ended.
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


@dataclass
class Result:
    status: int
    out: str
    err: str


def words(line):
    """A string is split at spaces; a list is taken as it is."""
    return line.split() if isinstance(line, str) else [str(word) for word in line]


@contextlib.contextmanager
def started(line, *, ranks=0, program=PROGRAM, wrapper=(), env=None, **options):
    """With `ranks`, under mpirun. `wrapper` goes before each rank's command. GPUs are hidden."""
    launcher = [os.environ.get("MIXTIDE_MPIEXEC", "mpirun"), "-n", ranks] if ranks else []
    command = words([*launcher, *words(wrapper), program, *words(line)])
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | MPI_ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""} | (env or {})
    with subprocess.Popen(command, env=environment, errors="replace", **(streams | options)) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for pid in [*children(process), process.pid]:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def children(process):
    listed = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, check=False)
    return sorted(int(pid) for pid in listed.stdout.split())


def finish(process, timeout=120):
    out, err = process.communicate(timeout=timeout)
    return Result(process.returncode, out, err)


def run(line, *, timeout=120, **options):
    with started(line, **options) as process:
        return finish(process, timeout)


def succeed(line, **options):
    result = run(line, **options)
    assert result.status == 0, result.out + result.err
    return result


def figures(line, **options):
    """What --json prints, which must be one object however many ranks there are."""
    return json.loads(succeed([*words(line), "--json"], **options).out)


def refusal(line, *parts, status=1, **options):
    """Checks for one message with all `parts`, no results and no new file. Returns the message."""
    before = sorted(Path().rglob("*"))
    result = run(line, timeout=30, **options)
    assert result.status == status, result.err
    assert result.out == ""
    assert result.err.count("mixtide: error: ") == 1, result.err
    assert "HDF5-DIAG" not in result.err
    message = result.err.split("mixtide: error: ")[1].split("\n-----")[0]
    for part in parts:
        assert part in message
    assert sorted(Path().rglob("*")) == before
    return message


def measured(line, *, ranks=0, **options):
    """The figures, and the peak resident bytes of the largest rank as GNU time sees them."""
    with tempfile.NamedTemporaryFile("r") as log:
        found = figures(line, ranks=ranks, wrapper=["time", "-f", "%M", "-a", "-o", log.name], **options)
        peaks = [int(kib) << 10 for kib in log]
    assert len(peaks) == max(ranks, 1)
    return found, max(peaks)


def write(path, rows=None, **datasets):
    """An HDF5 file: `rows` as /array, and any other datasets by name."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in (datasets if rows is None else {"array": rows}).items():
            file[name] = values


def write_parts(folder, parts):
    for index, part in enumerate(parts):
        write(f"{folder}/{index:03}.h5", part)


def read(path):
    """All datasets, by their path within the file."""
    found = {}

    def take(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()]

    with h5py.File(path, "r") as file:
        file.visititems(take)
    return found


def listed_rows(csv):
    paths = [line.split(",")[0] for line in Path(csv).read_text().splitlines()[1:]]
    return np.concatenate([read(Path(csv).parent / path)["array"] for path in paths])


def sparse_array(path, shape, dtype):
    """A .npy file of zeros that takes no disk space."""
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        file.truncate(file.tell() + int(np.prod(shape)) * np.dtype(dtype).itemsize)


def blocks_by_rank(trace):
    """The blocks that each rank computed, from a --trace file."""
    blocks = {}
    for event in json.loads(Path(trace).read_text())["traceEvents"]:
        mine = blocks.setdefault(event["pid"], set())
        if event["name"] == "compute":
            mine.add(event["args"]["block"])
    return blocks
