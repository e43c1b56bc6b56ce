"""The `mixtide` command: Python gives way to the program, so that --memory counts nothing of it."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", "mixtide")
    os.execv(program, [program, *sys.argv[1:]])
