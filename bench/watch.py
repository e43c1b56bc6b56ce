"""Runs a command and measures it from outside, through GNU time and /proc."""

import contextlib
import os
import re
import resource
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Measured:
    status: int
    output: str
    messages: str
    peak_bytes: int  # The kernel's high-water mark, which misses nothing.
    stage_bytes: dict[str, int]  # The largest sample in each stage that --verbose announced.
    wall_seconds: float
    cpu_seconds: float
    bytes_read: int


def _resident_bytes_of_child(parent: int) -> int:
    with contextlib.suppress(OSError, IndexError):  # It has not started, or has ended.
        child = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()[0]
        return int(Path(f"/proc/{child}/statm").read_text().split()[1]) * resource.getpagesize()
    return 0


def measure(command: list[str], work: Path, open_files: int | None = None) -> Measured:
    """The command is a child of `time` because a process inherits its parent's high-water mark."""
    usage, output, messages = (work / name for name in ("usage.txt", "output.txt", "messages.txt"))
    limit = ["prlimit", f"--nofile={open_files}"] if open_files else []
    timed = [*limit, "time", "--quiet", "--format=%M %e %U %S", f"--output={usage}", *command]
    stages: dict[str, int] = {}
    with (
        output.open("w") as stdout,
        messages.open("w") as stderr,
        messages.open() as follower,
        subprocess.Popen(timed, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr) as process,
    ):
        # Until it is reaped, an ended process keeps its counts, and those include its children's.
        while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            stages |= dict.fromkeys(re.findall(r"^stage: (.*)", follower.read(), re.MULTILINE), 0)
            if stage := next(reversed(stages), None):
                stages[stage] = max(stages[stage], _resident_bytes_of_child(process.pid))
            time.sleep(0.01)
        counts = dict(line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines())
    kibibytes, wall, user, system = map(float, usage.read_text().split())
    return Measured(
        status=process.returncode,
        output=output.read_text(),
        messages=messages.read_text(),
        peak_bytes=int(kibibytes) * 1024,
        stage_bytes=stages,
        wall_seconds=wall,
        cpu_seconds=user + system,
        bytes_read=int(counts["rchar"]),
    )
