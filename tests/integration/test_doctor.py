"""What `doctor` says of a host's memory nodes, which are made up in a mount namespace."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAM, figures


@pytest.mark.parametrize(
    ("nodes", "used", "advised"), [((0, 0), 2, False), ((0, 1), 2, True), ((0, 1), 1, False)]
)
def test_a_rank_across_memory_nodes_is_told_to_split(nodes, used, advised):
    cores = sorted(os.sched_getaffinity(0))[:2]
    mounts = []
    for core, node in zip(cores, nodes, strict=False):
        Path(f"cpu{core}/node{node}").mkdir(parents=True)
        mounts.append(f"mount --bind cpu{core} /sys/devices/system/cpu/cpu{core}")
    if (
        len(cores) < 2
        or subprocess.run(["unshare", "-m", *mounts[0].split()], capture_output=True).returncode
    ):
        pytest.skip("needs two cores and mount namespaces")
    script = " && ".join([*mounts, f'exec taskset -c {",".join(map(str, cores[:used]))} "$0" doctor "$@"'])
    binding = " ".join(figures(["-m", "sh", "-c", script, PROGRAM], program="unshare")["binding"])
    assert f"may use {used} core(s)" in binding
    assert ("2 memory nodes" in binding and "-np 2 --map-by ppr:1:numa" in binding) == advised
