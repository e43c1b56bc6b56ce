"""Fits live with the rest of a program: signals, threads, forks, a terminal and its memory."""

import os
import pickle
import pty
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import mixtide
import numpy as np
import pytest
from support import blobs, python

ENDLESS = """
import numpy as np, mixtide
X = np.random.default_rng(0).normal(size=({rows}, 20))
model = mixtide.GaussianMixture(8, tol=0, max_iter=10**9, verbose={verbose})
try:
    model.fit(X)
except KeyboardInterrupt:
    print("interrupted", hasattr(model, "means_"), mixtide.KMeans(2).fit(X[:99]).n_iter_ > 0)
"""


@pytest.mark.parametrize("rows", [500, 20_000])
def test_ctrl_c_raises_and_the_interpreter_goes_on(rows):
    words = [sys.executable, "-B", "-c", ENDLESS.format(rows=rows, verbose=1)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as child:
        next(line for line in child.stdout if line.startswith("EM"))
        child.send_signal(signal.SIGINT)
        assert child.stdout.read().endswith("interrupted False True\n")
    assert child.returncode == 0


def test_a_terminal_shows_a_bar():
    screen, terminal = pty.openpty()
    words = [sys.executable, "-B", "-c", ENDLESS.format(rows=20_000, verbose=0)]
    environment = os.environ | {"TQDM_NCOLS": "100", "TQDM_NROWS": "30"}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=terminal, env=environment) as child:
        os.close(terminal)
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        shown = b""
        while not re.search(rb"EM \d+/\d+: +\d+%.*20.0k", shown):
            shown += os.read(screen, 4096)
        child.send_signal(signal.SIGINT)
    watchdog.cancel()
    assert child.returncode == 0


def test_a_notebook_shows_a_bar_and_a_log_does_not(monkeypatch, capsys):
    from mixtide._listener import Listener

    monkeypatch.setattr("mixtide._listener.SECONDS_BEFORE_BAR", 0)
    for in_notebook in (False, True):
        if in_notebook:
            monkeypatch.setitem(sys.modules, "ipykernel", sys)
        listener = Listener(verbose=False, progress=None)
        listener.progress("EM 1/9", "rows", 5, 10)
        listener.close()
        assert ("EM 1/9" in capsys.readouterr().err) == in_notebook


def test_other_threads_run_during_a_fit_and_see_its_memory():
    mixtide.release_memory()
    assert mixtide.memory_usage()["budgets"] == []
    model = mixtide.GaussianMixture(16, tol=0, max_iter=60, memory="300M")
    purposes = set()
    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="did not converge"):
        fit = pool.submit(model.fit, blobs(30_000, 20))
        while not fit.done():
            purposes.update(*(budget["held"] for budget in mixtide.memory_usage()["budgets"]))
    assert "kernels and sums" in purposes
    (budget,) = mixtide.memory_usage()["budgets"]
    assert (budget["place"], budget["limit"], list(budget["held"])) == (
        "host",
        300 << 20,
        ["code and allocator"],
    )
    mixtide.release_memory()
    assert mixtide.memory_usage()["host"] == 0


def test_concurrent_fits_give_the_same_bits():
    X = blobs(9000)

    def fit(seed):
        return mixtide.GaussianMixture(4, random_state=seed % 2, memory="256M").fit(X).means_.tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fit, range(16))) == [fit(0), fit(1)] * 8


def test_a_forked_child_fits_and_reads():
    code = """
import multiprocessing, numpy as np, mixtide
np.save("rows.npy", np.random.default_rng(0).normal(size=(20_000, 4)))
def work(_):
    rows = mixtide.Dataset("rows.npy")
    return mixtide.KMeans(3, random_state=0).fit(rows).inertia_, sum(map(len, rows.blocks()))
mine = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, range(2)) == [mine, mine])
"""
    assert python(code) == "True\n"


def test_a_refusal_names_the_memory_that_works():
    X = blobs(5000, 40)
    with pytest.raises(mixtide.Error, match=r'memory="(\d+M)"') as refusal:
        mixtide.GaussianMixture(8, memory="1M").fit(X)
    enough = re.findall(r'memory="(\d+M)"', str(refusal.value))[-1]
    assert mixtide.GaussianMixture(8, memory=enough).fit(X).converged_


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memory": "much"}, "memory"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_jobs": 10**6}, "n_jobs"),
        ({"device": "tpu"}, "device"),
        ({"comm": 3}, "mpi4py communicator"),
        ({"means_init": np.zeros((2, 2))}, "means_init should have the shape"),
        ({"precisions_init": -np.eye(5)[None]}, "positive-definite"),
        ({"weights_init": [0.5]}, "add up to 1"),
    ],
)
def test_bad_parameters_are_value_errors(options, words):
    with pytest.raises(ValueError, match=words):
        mixtide.GaussianMixture(**options).fit(blobs())


def test_damaged_attributes_and_files_are_exceptions():
    X = blobs()
    model = mixtide.GaussianMixture(3).fit(X)
    model.covariances_ = model.covariances_[:2]
    for attempt in (
        lambda: model.predict_proba(X),
        lambda: model.score(X),
        model.sample,
        lambda: model.save("m.h5"),
    ):
        with pytest.raises(mixtide.Error):
            attempt()
    with open(b"\xff.h5", "wb") as file:
        file.write(b"\x89HDF\r\n\x1a\n" + bytes(99))
    for attempt in (mixtide.load, mixtide.KMeans().fit):
        with pytest.raises(mixtide.Error, match=r"xff\.h5"):
            attempt(os.fsdecode(b"\xff.h5"))


def test_a_missing_library_is_named_with_its_package(tmp_path):
    """A copy of the package whose extension module asks for a oneTBB that does not exist."""
    import shutil

    shutil.copytree(os.path.dirname(mixtide.__file__), "mixtide", ignore=shutil.ignore_patterns("bin"))
    (module,) = tmp_path.glob("mixtide/_core*.so")
    module.write_bytes(re.sub(rb"libtbb\.so\.\d", b"libtbb.so.x", module.read_bytes()))
    result = subprocess.run([sys.executable, "-B", "-c", "import mixtide"], capture_output=True, text=True)
    assert "ImportError: mixtide needs the system library libtbb.so.x" in result.stderr
    assert "apt-get install libtbb-dev" in result.stderr


@pytest.mark.parametrize(
    "work", ["GaussianMixture(3, tol=0, max_iter=10**9).fit(X)", "list(Dataset(X).blocks())"]
)
def test_the_interpreter_may_end_while_a_daemon_thread_works(work):
    code = f"""
import threading, time, numpy as np
from mixtide import Dataset, GaussianMixture
X = np.random.default_rng(0).normal(size=(20_000, 4))
def forever():
    while True:
        {work}
threading.Thread(target=forever, daemon=True).start()
time.sleep(0.3)
print("done")
"""
    assert python(code) == "done\n"


@pytest.mark.parametrize("kind", [mixtide.KMeans, mixtide.MiniBatchKMeans, mixtide.GaussianMixture])
def test_a_failed_fit_changes_nothing(kind):
    X = blobs()
    bad = np.full((9, 2), np.nan)
    model = kind(3)
    for _ in range(2):
        before = pickle.dumps(model)
        with pytest.raises(mixtide.Error, match="NaN"):
            model.fit(bad)
        assert pickle.dumps(model) == before
        model.fit(X)
