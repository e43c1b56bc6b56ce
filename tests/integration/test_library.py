"""The installed package, used as examples/ uses it, and the C++ API under mpirun."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, figures, listed_rows, read, succeed
from textbook import expect

CMAKE = os.environ.get("MIXTIDE_CMAKE", "cmake")


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A package that was installed and then moved, a copy of examples/ built against it, and data."""
    place = tmp_path_factory.mktemp("package")
    succeed(["--install", BUILD, "--prefix", place / "staged"], program=CMAKE)
    (place / "staged").rename(place / "prefix")
    shutil.copytree(Path(__file__).parents[2] / "examples", place / "examples")
    succeed(
        ["-S", "examples", "-B", "built", f"-DCMAKE_PREFIX_PATH={place}/prefix"], program=CMAKE, cwd=place
    )
    succeed("--build built", program=CMAKE, cwd=place)
    succeed("mock data --speakers 5 --columns 6", program=place / "prefix/bin/mixtide", cwd=place)
    return place


def test_the_api_trains_the_commands_model(place):
    train, probe = place / "data/train.csv", place / "data/probe.csv"
    printed = succeed([train, probe, "api.h5"], program=place / "built/train_gmm", ranks=2).out.split()
    trained = figures(["gmm", train, "-k", 16, "--iterations", 10, "-o", "command.h5"])
    assert Path("api.h5").read_bytes() == Path("command.h5").read_bytes()
    assert float(printed[1]) == trained["log_likelihood"]
    assert float(printed[3]) == pytest.approx(expect(listed_rows(probe), read("api.h5"))[0].mean(), abs=1e-4)


def test_a_pass_of_ones_own(place):
    train = place / "data/train.csv"
    alone, shared = (succeed([train], program=place / "built/correlations", ranks=n).out for n in (0, 3))
    assert alone == shared
    assert np.loadtxt(alone.splitlines()) == pytest.approx(np.corrcoef(listed_rows(train).T), abs=1e-12)


def test_the_library_exports_its_api_and_nothing_else(place):
    def functions(file, *options):
        lines = succeed(["--defined-only", "--demangle", *options, file], program="nm").out.splitlines()
        return {line.split(" T ")[1].removeprefix("non-virtual thunk to ") for line in lines if " T " in line}

    inner = tuple(f"mixtide::{layer}::" for layer in ("app", "engine", "algorithms", "io", "gpu"))
    defined = functions(BUILD / "app/libmixtide_app.a")
    exported = functions(next(place.glob("prefix/**/libmixtide.so")), "--dynamic")
    assert len(exported) > 10
    assert exported == {name for name in defined if not name.startswith(inner)}


def test_the_api_tests_pass_on_three_ranks():
    out = succeed("--gtest_filter=SessionTest.*", program=BUILD / "bin/app_tests", ranks=3).out
    assert out.count("[  PASSED  ]") == 3
    assert "[  PASSED  ] 0 tests" not in out
