"""A wheel, and a git URL, install into fresh environments outside the checkout."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import PROJECT, launcher

CHECK = """
{imports}
import numpy as np, pathlib, sys
assert pathlib.Path(mixtide.__file__).is_relative_to(sys.prefix)
assert (pathlib.Path(mixtide.__file__).parent / "py.typed").exists()
comm = MPI.COMM_WORLD
if comm.rank == 0:
    with h5py.File("rows.h5", "w") as file:
        file["data"] = np.random.default_rng(0).normal(size=(9000, 3))
comm.barrier()
model = mixtide.GaussianMixture(2, comm=comm).fit("rows.h5")
if comm.rank == 0:
    model.save("model.h5")
    assert (h5py.File("model.h5")["means"][:] == model.means_).all()
    assert model.score(h5py.File("rows.h5")["data"]) == model.score("rows.h5")
"""


def call(*words, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_install(way):
    with tempfile.TemporaryDirectory() as folder:
        call(sys.executable, "-m", "venv", "fresh", folder=folder)
        programs = Path(folder, "fresh", "bin")
        source = f"git+file://{PROJECT}"
        if way == "wheel":
            call(programs / "pip", "wheel", "--no-deps", PROJECT, folder=folder)
            (source,) = Path(folder).glob("mixtide-*.whl")
        call(programs / "pip", "install", source, "h5py", "mpi4py", folder=folder)

        imports = ["import mixtide", "import h5py", "from mpi4py import MPI"]
        for order in (imports, imports[::-1]):
            for start in ([], launcher(2)):
                call(*start, programs / "python", "-c", CHECK.format(imports="\n".join(order)), folder=folder)
        version = call(
            programs / "python",
            "-c",
            "import importlib.metadata as m; print(m.version('mixtide'))",
            folder=folder,
        )
        assert call(programs / "mixtide", "--version", folder=folder) == f"mixtide {version}"
        assert "log" in call(
            *launcher(2), programs / "mixtide", "predict", "model.h5", "rows.h5", folder=folder
        )


def test_a_build_without_a_library_says_what_to_install(tmp_path):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON"]
    result = subprocess.run(["cmake", "-S", PROJECT, "-B", tmp_path, *hidden], capture_output=True, text=True)
    assert result.returncode != 0 and "apt-get install libtbb-dev libhwy-dev\n" in result.stderr
