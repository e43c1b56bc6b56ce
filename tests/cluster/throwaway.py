"""For tests inside deploy/throwaway-cluster.sh, where the only processes in sight are the cluster's."""

import os
import signal
import subprocess
import time
from pathlib import Path

from harness import succeed

NETWORK = {"OMPI_MCA_btl": "self,vader,tcp"}
PATIENCE = 300
SHORT = ["gmm", "data/train.csv", "-k", "8", "--kmeans-iterations", "2", "--iterations", "3"]
# Long enough for a test to step in after the first checkpoint.
LONG = [
    "gmm",
    "data/train.csv",
    "-k",
    "128",
    "--no-relocate",
    "--kmeans-iterations",
    "2",
    "--iterations",
    "60",
    "--tolerance",
    "0",
]
SAVING = ["--checkpoint-every", "iteration", "--json", "-o", "model.h5"]


def single_process_model(training):
    succeed("mock data --speakers 6 --utterances 5 --rows 1500 --columns 20")
    succeed([*training, "--threads", "1", "-o", "alone.h5"])
    return Path("alone.h5").read_bytes()


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout


def until(condition):
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return found


def ranks():
    """The process of each running rank."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() != "mixtide\n":
                continue
            for line in (process / "environ").read_bytes().split(b"\0"):
                if line.startswith(b"OMPI_COMM_WORLD_RANK="):
                    found[int(line.split(b"=")[1])] = int(process.name)
        except OSError:
            continue
    return found


def host_of(process):
    return output("nsenter", "--target", str(process), "--uts", "hostname").strip()


def freeze_after_checkpoint():
    """Stops the ranks in the middle of training, so that what follows does not race with its end."""
    until(lambda: any(Path().glob("model.h5.checkpoint/*")) and "k-means 1/" in logs())
    frozen = ranks()
    assert frozen, "training ended too soon"
    for process in frozen.values():
        os.kill(process, signal.SIGSTOP)
    return frozen


def thaw(processes):
    for process in processes.values():
        try:
            os.kill(process, signal.SIGCONT)
        except ProcessLookupError:
            continue


def logs():
    return "".join(file.read_text(errors="replace") for file in Path().glob("**/log"))
