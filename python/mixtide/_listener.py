"""Shows what a call says: notes, warnings and a progress bar."""

import os
import re
import sys
import time
import warnings
from typing import Any

from ._errors import in_python_words

SECONDS_BEFORE_BAR = 0.5
_ABOUT_CONVERGENCE = re.compile(r"distinct row|clusters are empty|starved|re-seeded")


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _users_stack_level() -> int:
    """For a warning from the caller: the first frame outside this package."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        level, frame = level + 1, frame.f_back
    return level


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(text, category, stacklevel=_users_stack_level())


class Listener:
    """`progress` None shows the bar in a terminal or a notebook."""

    def __init__(self, verbose: bool, progress: bool | None) -> None:
        self._verbose = verbose
        self._progress = progress
        self._began = time.monotonic()
        self._bar: Any = None

    def message(self, is_warning: bool, text: str) -> None:
        if not (is_warning or self._verbose):
            return
        if self._bar is not None:
            self._bar.clear()
        if not is_warning:
            print(in_python_words(text), flush=True)
        elif _ABOUT_CONVERGENCE.search(text):
            from sklearn.exceptions import ConvergenceWarning

            warn(in_python_words(text), ConvergenceWarning)
        else:
            warn(in_python_words(text))

    def progress(self, label: str, unit: str, done: int, total: int) -> None:
        if self._bar is None:
            wanted = _is_watched() if self._progress is None else self._progress
            if not wanted or time.monotonic() - self._began < SECONDS_BEFORE_BAR:
                return
            from tqdm import tqdm

            self._bar = tqdm(
                desc=label, total=total, unit=f" {unit}", unit_scale=True, leave=False, miniters=0
            )
        if (label, total) != (self._bar.desc, self._bar.total) or done < self._bar.n:
            self._bar.set_description_str(label, refresh=False)
            self._bar.unit = f" {unit}"
            self._bar.reset(total)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
