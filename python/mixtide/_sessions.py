"""Where calls run. Those with equal settings share a session, and so its threads, budget and GPUs."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypedDict

from . import _core
from ._errors import Error, UsageError
from ._listener import Listener

Size = int | str | None
PathLike = str | os.PathLike[str]

_MOST_SESSIONS = 8
_lock = threading.Lock()
_sessions: dict[tuple[int, int, str, int], _core.Session] = {}  # The latest in use comes last.
_inherited: list[_core.Session] = []


def _after_fork() -> None:
    """The parent's sessions may hold locks and GPUs, so they are neither used nor destroyed."""
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_sessions.values())
    _sessions.clear()


os.register_at_fork(after_in_child=_after_fork)


def _bytes_of(name: str, size: Size) -> int:
    return 0 if size is None else _core.parse_size(name, str(size))


def _threads_of(n_jobs: int | None) -> int:
    """0 for this process's share of the cores."""
    if n_jobs is None:  # joblib sets this in its workers.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return int(limit) if limit.isdecimal() else 0
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise UsageError(f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for all cores")
    if n_jobs == -1:
        return 0
    return int(n_jobs) if n_jobs > 0 else max(len(os.sched_getaffinity(0)) + 1 + int(n_jobs), 1)


def _handle_of(comm: Any) -> int:
    from mpi4py import MPI

    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise UsageError(f"comm is {comm!r}; give an mpi4py communicator, such as MPI.COMM_WORLD")
    theirs = MPI.Get_library_version()
    if not theirs.startswith(_core.mpi_library()):
        raise Error(
            f"mpi4py uses {theirs.split(',')[0]}, but mixtide was built with {_core.mpi_library()}. "
            "Build both with the same MPI: pip install --force-reinstall --no-binary mpi4py mpi4py"
        )
    return int(comm.py2f())


def session_for(
    memory: Size = None,
    n_jobs: int | None = None,
    device: str = "auto",
    gpu_memory: Size = None,
    comm: Any = None,
) -> _core.Session:
    """With `comm` it is collective, and lasts only as long as its caller keeps it."""
    key = (_bytes_of("memory", memory), _threads_of(n_jobs), device, _bytes_of("gpu_memory", gpu_memory))
    if comm is not None:
        return _core.open_session(*key, _handle_of(comm))
    with _lock:
        session = _sessions.pop(key) if key in _sessions else _core.open_session(*key, None)
        _sessions[key] = session
        if len(_sessions) > _MOST_SESSIONS:
            del _sessions[next(iter(_sessions))]
    return session


@contextmanager
def calling(
    session: _core.Session,
    *,
    scratch: PathLike | None = None,
    verbose: bool = False,
    progress: bool | None = None,
) -> Iterator[_core.Call]:
    """The first argument of the engine's functions."""
    listener = Listener(verbose, progress)
    try:
        yield _core.Call(session, listener, scratch or "")
    finally:
        listener.close()


@contextmanager
def together(comm: Any) -> Iterator[None]:
    """If the block raises on any rank, it does on all, and none is left waiting for the others."""
    if comm is None:
        yield
        return
    _handle_of(comm)
    try:
        yield
    except Exception as error:
        comm.allgather(f"{type(error).__name__}: {error}")
        raise
    for rank, failure in enumerate(comm.allgather(None)):
        if failure is not None:
            raise Error(f"rank {rank} failed with {failure}")


class Budget(TypedDict):
    place: str  # "host", or a GPU.
    limit: int
    held: dict[str, int]  # Bytes by purpose.


class MemoryUsage(TypedDict):
    resident: int  # Of the whole process.
    host: int
    devices: int
    budgets: list[Budget]


def memory_usage() -> MemoryUsage:
    """What mixtide holds now, in bytes: in all on the host and on devices, and by budget and purpose.

    There is one budget for each place and each combination of `memory`, `n_jobs`, `device` and `gpu_memory`.
    """
    with _lock:
        budgets = [
            Budget(place=place, limit=limit, held=held)
            for session in _sessions.values()
            for place, limit, held in session.holdings()
        ]
    total = sum(sum(budget["held"].values()) for budget in budgets)
    host = sum(sum(budget["held"].values()) for budget in budgets if budget["place"] == "host")
    return MemoryUsage(resident=_core.resident_bytes(), host=host, devices=total - host, budgets=budgets)


def release_memory() -> None:
    """Gives back what mixtide holds on the host and on devices. Calls under way keep theirs meanwhile."""
    with _lock:
        _sessions.clear()
    gc.collect()
    _core.trim_heap()
