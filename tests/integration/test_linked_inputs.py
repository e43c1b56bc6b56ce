"""Inputs whose values lie in other files, or need more than their bytes to be understood."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, refusal, succeed, write
from writers import assert_reads, random_rows, write_kaldi, write_zarr2, write_zarr3

ROWS = random_rows(40, 3)


def test_no_output_replaces_a_file_that_holds_the_input():
    for name in ("first.h5", "second.h5"):
        with h5py.File(name, "w") as file:
            file["data"] = ROWS
    layout = h5py.VirtualLayout((80, 3), "f4")
    layout[:40] = h5py.VirtualSource("first.h5", "data", ROWS.shape)
    layout[40:] = h5py.VirtualSource("second.h5", "data", ROWS.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("first.h5", "data")
    write_zarr3("d.zarr", ROWS, (16, 3))
    for line in (
        "split virtual.h5 --holdout 0.5 --train a.h5 --test second.h5",
        "kmeans link.h5 -k 2 -o first.h5",
        "kmeans d.zarr -k 2 -o d.zarr/zarr.json",
        "kmeans d.zarr -k 2 -o d.zarr/c/1/0",
    ):
        refusal(line, "would overwrite an input", status=2)
    assert_reads("virtual.h5 link.h5 d.zarr", np.tile(ROWS, (4, 1)))
    for _ in range(2):
        succeed("kmeans link.h5 d.zarr -k 2 -o d.zarr/model.h5")


@pytest.mark.parametrize(
    ("name", "value", "warns"),
    [
        ("scale_factor", 0.01, True),
        ("add_offset", 5, True),
        ("_FillValue", -9999, True),
        ("missing_value", -1, True),
        ("_FillValue", float("nan"), False),
        ("units", 3, False),
    ],
)
def test_packed_or_masked_values_earn_a_warning(name, value, warns):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("data", data=ROWS).attrs[name] = value
    write_zarr3("x.zarr", ROWS, (16, 3), attributes={name: value})
    for path in ("x.h5", "x.zarr"):
        assert (f"{name} is not applied" in succeed(f"scan {path} --quiet").err) == warns


def test_xarrays_mask_in_zarr_2_earns_a_warning():
    write_zarr2("x.zarr", ROWS, (16, 3), fill=-9999)
    assert "not applied" not in succeed("scan x.zarr").err
    Path("x.zarr/.zattrs").write_text(json.dumps({"_ARRAY_DIMENSIONS": ["time", "variable"]}))
    assert "_FillValue is not applied" in succeed("scan x.zarr").err


def test_dataset_chooses_among_the_keys_of_a_script():
    write_kaldi("x.ark", {"a": ROWS[:10]})
    write_kaldi("y.ark", {"b": ROWS[10:]})
    Path("x.scp").write_text("a x.ark:2\nb y.ark:2\n")
    assert_reads("x.scp --dataset b", ROWS[10:])
    refusal("scan x.scp --dataset c", "x.scp", "a, b")
    refusal("scan scp:x.scp", "without Kaldi's scp:")
    Path("x.txt").write_text("a x.ark:2\n")
    refusal("scan x.txt", "--format scp")


def test_a_split_keeps_the_names_of_columns():
    np.savetxt("x.csv", ROWS, delimiter=",", header="a,é,c", comments="")
    succeed("split x.csv --columns 2,1 --holdout 0.5 --train a.h5 --test b.h5")
    assert figures("scan b.h5")["column_names"] == ["c", "é"]
    write("x.h5", ROWS)
    refusal("split x.h5 --holdout 0.5 --train a.csv --test b.h5", "a.csv", "HDF5", status=2)
