"""Progress on a terminal and in a log."""

import contextlib
import fcntl
import json
import os
import re
import struct
import termios

import numpy as np
import pytest
from harness import finish, started, succeed
from textbook import blobs

TRAIN = "gmm rows.npy -k 8 --kmeans-iterations 2 --iterations 3 --tolerance 0 --threads 1 -o model.h5"


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    np.save("rows.npy", blobs(20_000))


def on_terminal(line, width, term="xterm", ranks=0):
    """What a terminal on standard error is sent, and standard output."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
    sent = b""
    with started(line, stderr=theirs, env={"TERM": term}, ranks=ranks) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux ends a terminal's input with EIO.
            while more := os.read(ours, 4096):
                sent += more
        result = finish(process)
    os.close(ours)
    assert result.status == 0, sent
    return sent.decode(), result.out


def left_on_screen(sent):
    return "\n".join(line.split("\r")[-1].replace("\x1b[K", "") for line in sent.split("\r\n"))


def without_times(log):
    return re.sub(r"[\d.]+ ?m?s\b|[\d.]+[kMG]? rows/s", "", log)


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_terminal_gets_a_bar_that_leaves_only_the_log_behind(ranks):
    sent, out = on_terminal(f"{TRAIN} --json", 100, ranks=ranks)
    assert re.search(r"\rEM \d/3 \[=+ *\] \d+%, [\d.]+[kMG]? rows/s, (up to )?\d+:\d\d left\x1b\[K", sent)
    assert json.loads(out)["iterations"] == 3
    assert without_times(left_on_screen(sent)) == without_times(succeed(TRAIN, ranks=ranks).err)


def test_the_bar_fits_a_narrow_terminal():
    bars = re.findall(r"\r([^\r\n\x1b]+)\x1b\[K", on_terminal(TRAIN, 30)[0])
    assert max(map(len, bars)) == 29


def test_a_dumb_terminal_gets_plain_lines_and_quiet_gets_none():
    sent = on_terminal(TRAIN, 80, term="dumb")[0]
    assert "EM 3/3" in sent
    assert "\x1b" not in sent
    assert on_terminal(f"{TRAIN} --quiet", 80)[0] == ""


@pytest.mark.parametrize("ranks", [0, 3])
def test_a_log_has_one_plain_line_for_each_iteration(ranks):
    result = succeed(TRAIN, ranks=ranks)
    assert "\x1b" not in result.err
    assert re.findall(r"^EM (\d)/3", result.err, re.MULTILINE) == ["1", "2", "3"]
    assert result.out.count("log likelihood") == 1


def test_verbose_adds_the_plan():
    assert "read buffers" in succeed(f"{TRAIN} --verbose").err
    assert "read buffers" not in succeed(TRAIN).err
