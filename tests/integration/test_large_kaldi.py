"""Files to and from Kaldi's own programs, which must be in MIXTIDE_KALDI or on the PATH."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import read, succeed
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
