"""Writes rows as other programs store them, and checks what mixtide reads."""

import ctypes
import ctypes.util
import gzip
import itertools
import json
import struct
import zlib
from pathlib import Path

import h5py
import numpy as np
from harness import figures, read, words, write


def random_rows(*shape, seed=0, dtype="f4"):
    return (np.random.default_rng(seed).normal(size=shape) * 20).astype(dtype)


def assert_reads(line, expected, **options):
    """Each row's distance from a point changes with its values and their order. Gives the keys."""
    rows = np.asarray(expected, float).reshape(-1, np.shape(expected)[-1])
    point = random_rows(1, rows.shape[1], seed=99, dtype="f8")
    write("point.h5", centroids=point, counts=[1.0])
    with h5py.File("point.h5", "a") as file:
        file.attrs.update(format_version=1, kind="kmeans")
    figures(["predict", "point.h5", *words(line), "-o", "distances.h5"], **options)
    found = read("distances.h5")
    np.testing.assert_allclose(found["squared_distance"], ((rows - point) ** 2).sum(axis=1), rtol=1e-13)
    return [key.decode() for key in found["keys"]]


def zstd(data):
    library = ctypes.CDLL(ctypes.util.find_library("zstd"))
    out = ctypes.create_string_buffer(2 * len(data) + 100)
    size = library.ZSTD_compress(out, ctypes.c_size_t(len(out)), data, ctypes.c_size_t(len(data)), 1)
    return out.raw[:size]


def blosc(data):
    library = ctypes.CDLL(ctypes.util.find_library("blosc"))
    out = ctypes.create_string_buffer(len(data) + 16)
    size_t = ctypes.c_size_t
    size = library.blosc_compress_ctx(
        5, 1, size_t(4), size_t(len(data)), data, out, size_t(len(out)), b"lz4", size_t(0), 1
    )
    return out.raw[:size]


def with_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return data + struct.pack("<I", crc ^ 0xFFFFFFFF)


COMPRESSORS = {
    None: bytes,
    "blosc": blosc,
    "gzip": lambda data: gzip.compress(data, 1),
    "zlib": lambda data: zlib.compress(data, 1),
    "zstd": zstd,
}


def tiles(values, shape, fill=0):
    """Each place in the grid, with its values padded to the whole shape."""
    counts = [-(-length // step) for length, step in zip(values.shape, shape, strict=True)]
    for place in itertools.product(*map(range, counts)):
        part = values[tuple(slice(i * step, (i + 1) * step) for i, step in zip(place, shape, strict=True))]
        tile = np.full(shape, fill, values.dtype)
        tile[tuple(map(slice, part.shape))] = part
        yield place, tile


def write_file(path, contents):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(json.dumps(contents).encode() if isinstance(contents, dict) else contents)


def zarr2_metadata(shape, chunks, **changes):
    usual = {
        "zarr_format": 2,
        "dtype": "<f4",
        "order": "C",
        "fill_value": 0,
        "filters": None,
        "compressor": None,
    }
    return usual | {"shape": list(shape), "chunks": list(chunks)} | changes


def write_zarr2(path, values, chunks, compressor=None, order="C", separator=".", fill=0):
    """Chunks that hold only the fill value are left out."""
    settings = {
        "dtype": values.dtype.str,
        "order": order,
        "fill_value": fill,
        "dimension_separator": separator,
    }
    settings["compressor"] = compressor and {"id": compressor}
    write_file(f"{path}/.zarray", zarr2_metadata(values.shape, chunks, **settings))
    for place, tile in tiles(values, chunks, fill):
        if (tile != fill).any():
            write_file(
                f"{path}/{separator.join(map(str, place))}", COMPRESSORS[compressor](tile.tobytes(order))
            )


def write_zarr3(path, values, chunks, compressor=None, order=None, shards=None, index="end", fill=0, **more):
    def named(name, **configuration):
        return {"name": name, "configuration": configuration}

    def encode(tile):
        return COMPRESSORS[compressor](tile.transpose(order or range(tile.ndim)).tobytes())

    def encode_shard(shard):
        parts = [encode(tile) if (tile != fill).any() else b"" for _, tile in tiles(shard, chunks)]
        start = 16 * len(parts) + 4 if index == "start" else 0
        table = b""
        for part in parts:
            table += struct.pack("<QQ", start, len(part)) if part else b"\xff" * 16
            start += len(part)
        return b"".join([with_crc32c(table), *parts] if index == "start" else [*parts, with_crc32c(table)])

    codecs = [named("transpose", order=order)] if order else []
    codecs.append(named("bytes", endian="big" if values.dtype.str[0] == ">" else "little"))
    codecs += [named(compressor)] if compressor else []
    if shards:
        index_codecs = [named("bytes", endian="little"), {"name": "crc32c"}]
        settings = {
            "chunk_shape": chunks,
            "codecs": codecs,
            "index_codecs": index_codecs,
            "index_location": index,
        }
        codecs = [named("sharding_indexed", **settings)]
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": values.shape,
        "data_type": values.dtype.name,
        "chunk_grid": named("regular", chunk_shape=shards or chunks),
        "chunk_key_encoding": {"name": "default"},
        "fill_value": fill,
        "codecs": codecs,
    }
    write_file(f"{path}/zarr.json", metadata | more)
    for place, tile in tiles(values, shards or chunks, fill):
        if (tile != fill).any():
            write_file(f"{path}/c/{'/'.join(map(str, place))}", (encode_shard if shards else encode)(tile))


def write_filtered_hdf5(path, values, chunks, compressor):
    number = {"blosc": 32001, "zstd": 32015}[compressor]
    with h5py.File(path, "w") as file:
        options = {"chunks": tuple(chunks), "compression": number, "allow_unknown_filter": True}
        array = file.create_dataset("data", values.shape, values.dtype, **options)
        for place, tile in tiles(values, chunks):
            if tile.any():
                array.id.write_direct_chunk(
                    np.multiply(place, chunks), COMPRESSORS[compressor](tile.tobytes())
                )


def write_matlab(path, variables, **options):
    """`variables` are as MATLAB shows them."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            array = file.create_dataset(name, data=values.T, **options)
            kind = {"float64": "double", "float32": "single"}.get(values.dtype.name, values.dtype.name)
            array.attrs["MATLAB_class"] = np.bytes_(kind)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file, Platform: GLNXA64".ljust(124) + b"\0\2IM")


def kaldi_binary(values):
    kind = {"float32": b"F", "float64": b"D"}[values.dtype.name] + (b"M " if values.ndim == 2 else b"V ")
    return b"\0B" + kind + b"".join(struct.pack("<bi", 4, size) for size in values.shape) + values.tobytes()


def kaldi_text(values):
    digits = 9 if values.dtype == np.float32 else 17
    lines = "".join("\n  " + " ".join(f"{value:.{digits}g}" for value in row) for row in values)
    return f" [{lines} ]\n".encode()


def write_kaldi(path, matrices, encode=kaldi_binary):
    """Also writes the .scp, and gives the place of each key."""
    contents, places = b"", {}
    for key, values in matrices.items():
        contents += key.encode() + b" "
        places[key] = f"{path}:{len(contents)}"
        contents += encode(values)
    write_file(path, contents)
    Path(path).with_suffix(".scp").write_text("".join(f"{key} {place}\n" for key, place in places.items()))
    return places


def write_htk(path, values, order=">"):
    header = struct.pack(order + "iihh", len(values), 100_000, 4 * values.shape[1], 9)
    write_file(path, header + values.astype(order + "f4").tobytes())
