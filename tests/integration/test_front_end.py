"""The values that `features` computes: against plain NumPy, Bob, and itself under other conditions."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, succeed
from sounds import DEFAULTS, bursts, front_end, read_wav, write_sphere, write_wav

REFERENCE = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", ""))
needs_reference = pytest.mark.skipif(
    not (REFERENCE / "bob").is_dir(), reason="MIXTIDE_REFERENCE_DATA does not name the data"
)
RAW = {"vad": "none", "normalise": "no"}


def options(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", value)]


def extract(path, settings=None):
    succeed(["features", path, "-o", "out", "--labels-output", "labels", *options(settings or {})])
    name = f"{Path(path).name}.h5"
    return read(f"out/{name}")["array"], read(f"labels/{name}")["array"]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-9 * max(1, np.abs(expected).max())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("seed", range(12))
def test_random_settings_match_plain_numpy(seed):
    random = np.random.default_rng(seed)
    rate = [8000, 11025, 16000, 44100][seed % 4]
    choices = {
        "window-ms": [16, 20, 25.5, 40],
        "shift-ms": [5, 10, 16],
        "pre-emphasis": [0, 0.97, 1],
        "filters": [20, 27, 40],
        "filter-scale": ["mel", "linear"],
        "min-frequency": [0, 100, 301.5],
        "max-frequency": [3400, 4000],
        "cepstra": [1, 13, 20],
        "dct-norm": ["yes", "no"],
        "energy": ["yes", "no"],
        "deltas": [0, 1, 2],
        "delta-width": [1, 3, 9],
        "normalise": ["yes", "no"],
        "vad": ["energy", "energy", "none"],
        "vad-iterations": [0, 1, 10],
        "vad-tolerance": [0, 5e-4, 0.1],
        "vad-variance-floor": [5e-4, 0.5],
        "vad-smoothing": [0, 4, 10],
    }
    assert choices.keys() == DEFAULTS.keys()
    settings = {name: values[random.integers(len(values))] for name, values in choices.items()}
    samples = bursts(seed, 5, rate)
    write_wav("a.wav", samples, rate)
    features, labels = extract("a.wav", settings)
    expected, speech = front_end(samples, rate, settings)
    assert labels.dtype == np.int64
    assert np.array_equal(labels, speech)
    assert_close(features, expected)


def test_lengths_around_the_edges_of_frames_and_runs():
    lengths = [160, 239, 240, 400, 720, 800, 10_319, 10_320, 10_321, 10_400, 20_560, 20_640, 20_800]
    for length in lengths:
        write_wav(f"in/{length}.wav", bursts(length, 3)[:length])
    succeed(["features", "in", "-o", "out", *options(RAW)])
    for length in lengths:
        expected, _ = front_end(read_wav(f"in/{length}.wav"), changes=RAW)
        assert_close(read(f"out/{length}.wav.h5")["array"], expected)


def test_kept_columns_and_float32():
    write_wav("a.wav", bursts(0))
    whole, _ = extract("a.wav")
    part, _ = extract("a.wav", {"keep-columns": "59,1-19, 40", "dtype": "float32"})
    assert part.dtype == np.float32
    assert np.array_equal(part, whole[:, [59, *range(1, 20), 40]].astype(np.float32))
    with h5py.File("out/a.wav.h5") as file:
        assert file.attrs["format_version"] == 1
        assert file["array"].chunks is None
        recorded = dict(word.split("=") for word in file.attrs["front_end"].split())
    expected = DEFAULTS | {"sample-rate": "own", "keep-columns": "59,1-19,40"}
    assert recorded == {name: str(value) for name, value in expected.items()}
    assert np.array_equal(extract("a.wav", recorded)[0], whole[:, [59, *range(1, 20), 40]])


def test_a_stretch_of_zeros_does_not_turn_pauses_into_speech():
    samples = bursts(1, 20)
    write_wav("a.wav", samples)
    write_wav("b.wav", np.append(samples, np.zeros(800)))
    assert extract("b.wav")[1].sum() == pytest.approx(extract("a.wav")[1].sum(), rel=0.1)


def test_resampling_keeps_the_band_and_removes_what_lies_above():
    def tones(rate, hertz):
        time = np.arange(3 * rate) / rate
        return sum(400 * np.sin(2 * np.pi * f * time + f * f) for f in hertz).round()

    band = np.arange(110, 3300, 83)
    settings = RAW | {"max-frequency": 3200, "min-frequency": 150, "deltas": 0}
    expected, _ = front_end(tones(8000, band), changes=settings)
    for rate in [16_000, 44_100]:
        write_wav("a.wav", tones(rate, [*band, 5000, 6500]), rate)
        features, _ = extract("a.wav", settings | {"sample-rate": 8000})
        assert len(features) in [len(expected) - 1, len(expected)]
        assert np.abs(features[2:295] - expected[2:295]).max() < 0.02
    write_wav("b.wav", bursts(0))
    assert "rates from 8000 to 44100 Hz" in succeed("features a.wav b.wav -o mixed").err


def test_same_bytes_on_any_ranks_threads_and_vectors():
    for seed in range(7):
        write_wav(f"in/{seed}.wav", bursts(seed, 1 + seed, 16_000), 16_000)
    write_wav("in/silent.wav", np.zeros(9000), 16_000)
    plain = figures("features in -o plain --threads 1")
    for bits, ranks in [("128", 0), ("256", 3)]:
        found = figures(f"features in -o {bits} --threads 2", ranks=ranks, env={"MIXTIDE_VECTOR_BITS": bits})
        assert contents(bits) == contents("plain")
        for key in ["rows", "extracted", "skipped", "skipped_recordings", "audio_seconds"]:
            assert found[key] == plain[key]


def test_a_long_recording_fits_a_small_budget_with_the_same_bytes():
    write_wav("hour.wav", np.tile(bursts(0, 61), 59))
    line = "features hour.wav --threads 1 --keep-columns 0,19,39,59 --dtype float32"
    _, roomy = measured(f"{line} -o roomy --memory 2G")
    found, tight = measured(f"{line} -o tight --memory 56M")
    assert tight <= 56 * MIB < roomy
    assert found["rows"] > 100_000
    assert contents("tight") == contents("roomy")
    refusal(f"{line} -o none --memory 20M", "--memory", "front end")


def test_scan_reads_audio_as_samples_by_channels():
    samples = np.stack([bursts(0, 20), bursts(1, 20)], axis=1)
    write_wav("in/stereo.WAV", samples)
    found = figures("scan in --stats")
    assert (found["rows"], found["columns"], found["types"]) == (160_000, 2, ["int16"])
    assert found["variance"] == pytest.approx(samples.var(axis=0))
    write_sphere("nameless", samples[:, 0])
    assert figures("scan nameless --stats")["max"] == [samples[:, 0].max()]


@needs_reference
def test_matches_bob():
    audio = REFERENCE / "bob/generated/synthetic.wav"
    bob = read(audio.with_name("synthetic_frontend.h5"))
    features, labels = extract(audio)
    assert_close(features, bob["features"])
    assert np.array_equal(labels, bob["vad"])
    assert np.array_equal(extract(audio, {"vad-smoothing": 0})[1], bob["vad_unsmoothed"])
    assert_close(extract(audio, RAW)[0], bob["raw"])
    variant = {"window-ms": 25, "filters": 30, "filter-scale": "linear", "cepstra": 13, "dct-norm": "true"}
    variant |= {"min-frequency": 100, "max-frequency": 3800, "pre-emphasis": 0.97, "delta-width": 3}
    assert_close(extract(audio, RAW | variant)[0], bob["variant"])


@needs_reference
def test_matches_bob_on_real_speech():
    """Bob starts its detector at random, so some files keep a few other frames."""
    speech = REFERENCE / "speech"
    found = figures(["features", speech, "-o", "out", "--dtype", "float32"])
    assert (found["extracted"], found["skipped"]) == (682, 0)
    equal = other_frames = 0
    for path in Path("out").rglob("*.h5"):
        ours, bobs = read(path)["array"], read(speech / "features" / path.relative_to("out"))["array"]
        other_frames += abs(len(ours) - len(bobs))
        equal += ours.shape == bobs.shape and np.allclose(ours, bobs, rtol=5e-4, atol=1e-7)
    assert equal >= 630
    assert other_frames < 0.0015 * 247_070


@needs_reference
def test_every_kind_of_audio_file():
    shutil.copytree(REFERENCE / "formats/audio", "in", copy_function=shutil.copyfile)
    Path("in").chmod(0o755)
    flac = bytearray(Path("in/pcm16.flac").read_bytes())
    Path("cut.flac").write_bytes(flac[:6000])
    Path("in/tagged.flac").write_bytes(b"ID3\x03\0\0\0\0\0\x10" + bytes(16) + flac)
    flac[22:26] = bytes(4)  # The length, which is 0 after writing to a pipe.
    Path("in/streamed.flac").write_bytes(flac)
    succeed(["features", "in", "-o", "out", *options(RAW)])
    expected, _ = front_end(read_wav("in/pcm16.wav"), changes=RAW)
    sums = {"ulaw.wav": [-5796], "alaw.wav": [26320], "ulaw_stereo.sph": [-5796, 1780]}
    for path in Path("in").iterdir():
        found = figures(["scan", path, "--stats"])
        assert np.array(found["mean"]) * found["rows"] == pytest.approx(sums.get(path.name, [-8306]))
        if path.name not in sums:
            assert_close(read(f"out/{path.name}.h5")["array"], expected)
    assert np.array_equal(read("out/ulaw.wav.h5")["array"], read("out/ulaw_stereo.sph.h5")["array"])
    refusal("features cut.flac -o out", "cut.flac", "truncated")
    assert figures("features cut.flac -o out --on-error skip")["skipped"] == 1
