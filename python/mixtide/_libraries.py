"""Loads the extension module, or says which system library it lacks."""

import re
from importlib import import_module

# The start of a library's file name: its package in Debian or Ubuntu, and in conda-forge.
_PACKAGES = {
    "libblosc": ("libblosc-dev", "blosc"),
    "libboost_program_options": ("libboost-program-options-dev", "libboost"),
    "libdeflate": ("libdeflate-dev", "libdeflate"),
    "libfmt": ("libfmt-dev", "fmt"),
    "libhdf5": ("libhdf5-openmpi-dev", "'hdf5=*=mpi_openmpi*'"),
    "libhwy": ("libhwy-dev", "libhwy"),
    "liblzf": ("liblzf-dev", "liblzf"),
    "libmpi": ("libopenmpi-dev openmpi-bin", "openmpi"),
    "libsamplerate": ("libsamplerate0-dev", "libsamplerate"),
    "libsndfile": ("libsndfile1-dev", "libsndfile"),
    "libtbb": ("libtbb-dev", "tbb"),
    "libtomlplusplus": ("libtomlplusplus-dev", "tomlplusplus"),
    "libxxhash": ("libxxhash-dev", "xxhash"),
    "libzstd": ("libzstd-dev", "zstd"),
}


def load_engine() -> str:
    """Returns its version."""
    try:
        return str(import_module("._core", __package__).version)
    except ImportError as error:
        missing = re.match(r"(lib\S+): cannot open shared object file", str(error))
        if missing is None:
            raise
        names = [names for start, names in _PACKAGES.items() if missing[1].startswith(start)]
        remedy = "Install the package that has it"
        if names:
            remedy = f"Run `apt-get install {names[0][0]}` or `conda install -c conda-forge {names[0][1]}`"
        raise ImportError(
            f"mixtide needs the system library {missing[1]}, which was not found. {remedy}. If you have "
            "another version of it, install mixtide from source on this machine."
        ) from error
