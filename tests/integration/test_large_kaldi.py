"""Files to and from Kaldi's own programs, which must be in MIXTIDE_KALDI or on the PATH."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import read, succeed
from mixtures import log_likelihoods, matrices, random_mixture, write_model
from writers import assert_reads, random_rows, write_kaldi

FOLDER = os.environ.get("MIXTIDE_KALDI")
pytestmark = pytest.mark.skipif(
    not shutil.which("copy-feats", path=FOLDER), reason="Kaldi is not in MIXTIDE_KALDI or on the PATH"
)


def kaldi(line):
    program, *arguments = line.split()
    command = [shutil.which(program, path=FOLDER), *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=60).stdout


@pytest.mark.parametrize("method", [2, 3, 5])
def test_compressed_matrices_give_the_values_that_kaldi_gives(method):
    write_kaldi(
        "x.ark", {"none": random_rows(0, 0), "short": random_rows(9, 7), "long": random_rows(30_000, 7)}
    )
    kaldi(f"copy-feats --compress --compression-method={method} ark:x.ark ark,scp:packed.ark,packed.scp")
    place = Path("packed.scp").read_text().split()[-1]
    assert assert_reads("packed.ark", decoded("scp:packed.scp", 7)) == ["none", "short", "long"]
    Path("range.scp").write_text(f"part {place}[5:30001,2:4]\n")
    assert_reads("range.scp", decoded("scp:range.scp", 3))


def decoded(source, columns):
    matrices = kaldi(f"copy-feats {source} ark:-").split(b" \0BFM ")[1:]
    sizes = [int.from_bytes(matrix[1:5], "little") * columns for matrix in matrices]
    values = [np.frombuffer(matrix, "<f4", size, 10) for matrix, size in zip(matrices, sizes, strict=True)]
    return np.concatenate(values).reshape(-1, columns)


@pytest.mark.parametrize("form", ["kaldi", "kaldi-text"])
def test_kaldi_loads_our_model_and_scores_frames_as_we_do(form):
    write_kaldi("x.ark", {"all": random_rows(2000, 5)})
    succeed("gmm x.ark -k 8 --iterations 3 -o model.h5")
    succeed(f"convert model.h5 --to {form} -o model.dubm")
    succeed("predict model.h5 x.ark -o scores.h5")
    theirs = kaldi("gmm-global-get-frame-likes model.dubm ark:x.ark ark,t:-").split()[2:-1]
    np.testing.assert_allclose(np.array(theirs, float), read("scores.h5")["log_likelihood"], rtol=1e-5)

    kaldi(f"gmm-global-copy --binary={str(form != 'kaldi').lower()} model.dubm back.dubm")
    succeed("convert back.dubm --to mixtide -o back.h5")
    for name in ("weights", "means", "covariances"):
        np.testing.assert_allclose(read("back.h5")[name], read("model.h5")[name], rtol=2e-6)


# The packages of Kaldi lack its fgmm programs, so this calls the class behind them, in libstdc++'s ABI.
IN_KALDI = """
import ctypes as c, json, sys

gmm, util = (c.CDLL(f"{sys.argv[1]}/libkaldi-{name}.so") for name in ("gmm", "util"))
STRING = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

def call(library, name, *arguments, result=c.c_void_p):
    function = getattr(library, name)
    function.restype = result
    return function(*arguments)

class Span(c.Structure):
    _fields_ = [("start", c.c_void_p), ("size", c.c_size_t)]

def span(values):
    return c.byref(Span(c.addressof(values), len(values) - (values._type_ is c.c_char)))

model, source, sink, binary = *(c.create_string_buffer(4096) for _ in range(3)), c.c_bool()
names = [c.create_string_buffer(name.encode()) for name in sys.argv[2:]]
call(util, f"_ZN5kaldi5InputC1E{STRING}Pb", source, span(names[0]), c.byref(binary))
stream = c.c_void_p(call(util, "_ZN5kaldi5Input6StreamEv", source))
call(gmm, "_ZN5kaldi7FullGmm4ReadERSib", model, stream, binary)
call(util, f"_ZN5kaldi6OutputC1E{STRING}bb", sink, span(names[1]), not binary, True)
stream = c.c_void_p(call(util, "_ZN5kaldi6Output6StreamEv", sink))
call(gmm, "_ZNK5kaldi7FullGmm5WriteERSob", model, stream, not binary)
call(util, "_ZN5kaldi6Output5CloseEv", sink)
SCORE = "_ZNK5kaldi7FullGmm13LogLikelihoodERKNS_10VectorBaseIfEE"
for row in json.load(sys.stdin):
    frame = (c.c_float * len(row))(*row)
    print(call(gmm, SCORE, model, span(frame), result=c.c_float))
"""


def constants(path):
    return np.array(Path(path).read_text().split("[")[1].split("]")[0].split(), float)


@pytest.mark.parametrize("to", ["kaldi", "kaldi-text"])
@pytest.mark.parametrize("form", ["full", "tied"])
def test_kaldi_loads_scores_and_rewrites_our_full_model(form, to):
    model, rows = random_mixture(form, columns=7), random_rows(200, 7)
    write_model("model.h5", form, model)
    np.save("x.npy", rows)
    succeed(f"convert model.h5 --to {to} -o model.ubm")
    libraries = Path(shutil.which("copy-feats", path=FOLDER)).resolve().parents[1] / "lib"
    if not (libraries / "libkaldi-gmm.so").exists():
        pytest.skip(f"Kaldi's libraries are not in {libraries}")
    command = [sys.executable, "-c", IN_KALDI, libraries, "model.ubm", "back.ubm"]
    output = subprocess.check_output(command, input=json.dumps(rows.tolist()), text=True, timeout=60)
    theirs = np.array(output.split(), float)
    np.testing.assert_allclose(theirs, log_likelihoods(form, model, rows), rtol=1e-4)
    if to == "kaldi":
        succeed("convert model.h5 --to kaldi-text -o text.ubm")
        np.testing.assert_allclose(constants("text.ubm"), constants("back.ubm"), rtol=1e-4)

    succeed("predict back.ubm x.npy -o scores.h5")
    np.testing.assert_allclose(read("scores.h5")["log_likelihood"], theirs, rtol=1e-4)


@pytest.mark.parametrize("binary", ["true", "false"])
def test_we_load_the_full_model_that_kaldi_makes_of_a_spherical_one(binary):
    model = random_mixture("spherical")
    write_model("model.h5", "spherical", model)
    succeed("convert model.h5 --to kaldi -o model.dubm")
    kaldi(f"gmm-global-to-fgmm --binary={binary} model.dubm model.ubm")
    succeed("convert model.ubm -o back.h5")
    np.testing.assert_allclose(read("back.h5")["covariances"], matrices("spherical", model), rtol=2e-6)
    np.testing.assert_allclose(read("back.h5")["means"], model["means"], rtol=2e-6)
