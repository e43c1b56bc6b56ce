"""How `features` treats lists, bad recordings and its output folder; and `mock --audio`."""

import errno
import os
import resource
import signal
import struct
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import BUILD, figures, finish, read, refusal, run, started, succeed, write
from sounds import bursts, write_sphere, write_wav


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def stamps(folder):
    return {name: os.stat(f"{folder}/{name}").st_ino for name in names(folder)} | {
        "times": [os.stat(f"{folder}/{name}").st_mtime_ns for name in names(folder)]
    }


def counts(line):
    found = figures(line)
    return found["extracted"], found["reused"], found["skipped"]


def rows(path):
    return read(path)["array"]


@pytest.fixture
def audio():
    for seed, name in enumerate("abc"):
        write_wav(f"in/{name}.wav", bursts(seed))


def test_keys_channels_and_repeats():
    write_wav("left.wav", bursts(0))
    write_wav("right.wav", bursts(1))
    write_wav("é 1/call.wav", np.stack([bursts(0), bursts(1)], axis=1))
    text = (
        "\ufeffPath;KEY;Channel\r\né 1/call;x/l;0\r\n\r\né 1/call;x/r;B\r\né 1/call;;\r\n./é 1/call;x/l;A\r\n"
    )
    Path("list.csv").write_text(text)
    assert counts("features list.csv list.csv --extension .wav --channel 1 -o out") == (3, 0, 0)
    assert names("out") == ["x/l.h5", "x/r.h5", "é 1/call.h5"]
    succeed("features left.wav right.wav -o mono")
    for name, side in [("x/l", "left"), ("x/r", "right"), ("é 1/call", "right")]:
        assert np.array_equal(rows(f"out/{name}.h5"), rows(f"mono/{side}.wav.h5"))


@pytest.mark.usefixtures("audio")
def test_nothing_is_written_outside_the_folder():
    Path("lists").mkdir()
    Path("lists/l.csv").write_text(
        f"path,key\n../in/a.wav,\n{Path('in/b.wav').resolve()},\n../in/c.wav,../../c\n"
    )
    before = names(".")
    assert counts("features lists/l.csv -o deep/down/out") == (3, 0, 0)
    assert [name for name in names(".") if not name.startswith("deep/down/out/")] == before
    assert len(names("deep/down/out")) == 3


@pytest.mark.usefixtures("audio")
def test_a_folder_may_hold_its_own_features():
    succeed("features in -o in")
    assert counts("features in -o in") == (0, 3, 0)


@pytest.mark.usefixtures("audio")
def test_only_what_has_changed_is_done_again():
    line = "features in -o out"
    assert counts(line) == (3, 0, 0)
    before = stamps("out")
    assert counts(f"{line} --labels-output labels") == (0, 3, 0)
    assert stamps("out") == before
    assert rows("labels/a.wav.h5").sum() == len(rows("out/a.wav.h5"))

    earlier = os.stat("in/b.wav")
    write_wav("in/b.wav", bursts(0))
    os.utime("in/b.wav", ns=(earlier.st_atime_ns, earlier.st_mtime_ns))
    os.utime("in/c.wav", (1, 1))
    assert counts(line) == (2, 1, 0)
    assert np.array_equal(rows("out/b.wav.h5"), rows("out/a.wav.h5"))
    assert counts(f"{line} --filters 20") == (3, 0, 0)
    assert counts(f"{line} --filters 20 --dtype float32") == (3, 0, 0)


@pytest.mark.usefixtures("audio")
def test_damaged_and_foreign_files_are_not_reused():
    succeed("features in -o out")
    whole = {name: Path("out", name).read_bytes() for name in names("out")}
    with h5py.File("out/a.wav.h5", "r+") as file:
        file["array"][20:] = 0
    os.truncate("out/b.wav.h5", len(whole["b.wav.h5"]) // 2)
    write("out/c.wav.h5", np.ones((5, 60)))
    assert counts("features in -o out") == (3, 0, 0)
    assert {name: Path("out", name).read_bytes() for name in names("out")} == whole


@pytest.mark.usefixtures("audio")
def test_useless_recordings_get_no_rows_and_are_reported_each_time():
    useless = {
        "silent": (np.zeros(8000), "silent"),
        "steady": (np.full(8000, 50), "silent"),
        "short": (bursts(0)[:159], "shorter than one frame"),
        "single": (bursts(0)[:200], "only one frame"),
        "empty": (np.zeros(0), "shorter than one frame"),
    }
    for name, (samples, _) in useless.items():
        write_wav(f"in/{name}.wav", samples)
    for flags, width in [("", 60), ("", 60), ("--vad none --cepstra 12", 39)]:
        result = succeed(f"features in -o out {flags}")
        assert "skipped 5 of 8 recordings" in result.err
        for name, (_, cause) in useless.items():
            with h5py.File(f"out/{name}.wav.h5") as file:
                assert file["array"].shape == (0, width)
                assert ("constant" if flags and name == "steady" else cause) in file.attrs["skipped"]
                assert f"in/{name}.wav: {file.attrs['skipped']}" in result.err
    assert figures("scan out")["empty_samples"] == 5


def write_bad_files():
    write_sphere("shorten.sph", bursts(0), "pcm,embedded-shorten-v2.00")
    write_sphere("cut.sph", bursts(0))
    write_wav("cut.wav", bursts(0))
    write_wav("header.wav", bursts(0))
    for name, size in [("cut.sph", 9000), ("cut.wav", 9000), ("header.wav", 30)]:
        os.truncate(name, size)
    write_wav("unfinished.wav", np.zeros(0))
    Path("unfinished.wav").write_bytes(Path("unfinished.wav").read_bytes() + bursts(0).tobytes())
    write_wav("slow.wav", bursts(0), 6000)
    Path("text.wav").write_text("not audio\n")
    Path("empty.wav").touch()
    return {
        "shorten.sph": "sph2pipe",
        "cut.sph": "truncated",
        "cut.wav": "truncated",
        "header.wav": "cannot be decoded",
        "unfinished.wav": "length of 0",
        "slow.wav": "--max-frequency",
        "text.wav": "not WAV, FLAC or NIST SPHERE",
        "empty.wav": "empty",
        "missing.wav": "no such file",
    }


@pytest.mark.usefixtures("audio")
def test_bad_headers_are_refused_before_anything_is_written_or_else_skipped():
    bad = write_bad_files()
    for name, cause in bad.items():
        Path("list.txt").write_text(f"in/a.wav\n{name}\n")
        refusal("features list.txt -o out", name, cause, "line 2 of list.txt", "--on-error skip")
    refusal("scan shorten.sph", "sph2pipe")
    refusal("features in -o out --channel 1", "no channel 1", ranks=2)
    refusal("features cut.wav text.wav -o out --on-error skip", "every recording is bad", "cut.wav")

    line = f"features in {' '.join(bad)} -o out --on-error skip"
    listed = figures(line, ranks=2)["skipped_recordings"]
    for text, (name, cause) in zip(listed, bad.items(), strict=True):
        assert text.startswith(name)
        assert cause in text
        assert rows(f"out/{name}.h5").shape == (0, 60)
    before = stamps("out")
    assert counts(line) == (0, 3, 9)
    assert stamps("out") == before
    write_wav("missing.wav", bursts(0))
    assert counts(line) == (1, 3, 8)


def test_a_sample_that_is_no_number_is_named_even_after_it_was_skipped():
    samples = np.float32(bursts(0) / 32768)
    samples[12_345] = np.nan
    header = struct.pack("<4sI8sIHHIIHH", b"RIFF", 64_036, b"WAVEfmt ", 16, 3, 1, 8000, 32_000, 4, 32)
    Path("nan.wav").write_bytes(header + b"data" + struct.pack("<I", 64_000) + samples.tobytes())
    assert counts("features nan.wav -o out --on-error skip") == (0, 0, 1)
    refusal("features nan.wav -o out", "nan.wav", "sample 12345 is nan")


def test_a_read_that_fails_once_is_tried_again_and_not_skipped():
    write_wav("shaky.wav", bursts(0, 5))
    Path("list.csv").write_text("path,key\nshaky.wav,a\n")
    succeed("features list.csv -o plain")
    for call in range(100):
        plan = [f"LD_PRELOAD={BUILD}/tests/integration/libflaky.so", f"FLAKY=shaky {call} 1 {errno.ESTALE}"]
        result = succeed(f"features list.csv -o {call} --on-error skip", wrapper=["env", *plan])
        assert Path(f"{call}/a.h5").read_bytes() == Path("plain/a.h5").read_bytes()
        if "tried again" not in result.err:
            break
    assert 6 < call < 99


@pytest.mark.usefixtures("audio")
def test_clashes_and_wrong_options():
    write_wav("other/a.wav", bursts(9))
    refusal("features in other -o out", "in/a.wav", "other/a.wav", "key column")
    Path("sides.csv").write_text("path,channel\nin/a.wav,0\nin/a.wav,1\n")
    refusal("features sides.csv -o out", "channel 1 of", "line 3", "key column")
    Path("sides.csv").write_text("path,channel\nin/a.wav,left\n")
    refusal("features sides.csv -o out", "'left'", "line 2")
    refusal("features in -o in/a.wav", "in/a.wav")
    for flags in [
        "--cepstra 25",
        "--shift-ms 30",
        "--keep-columns 60",
        "--keep-columns 3,1-4",
        "--keep-columns 1,",
        "--max-frequency 100 --min-frequency 200",
        "--sample-rate 6000",
        "--delta-width 0",
        "--normalise maybe",
        "--labels-output ./out/",
        "--trace in/a.wav",
    ]:
        refusal(f"features in -o out {flags}", status=2)
    refusal("features in", "-o is missing", status=2)
    assert figures("features in -o out --dry-run")["columns"] == 60
    assert not Path("out").exists()


@pytest.mark.usefixtures("audio")
def test_a_full_disk_is_no_bad_recording():
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = run("features in -o out --on-error skip", preexec_fn=limit)
    assert result.status == 1
    assert "cannot write out/a.wav.h5: File too large" in result.err
    assert names("out") == []


@pytest.mark.usefixtures("audio")
def test_drafts_of_a_live_job_stay_and_those_of_a_killed_one_go():
    write_wav("long.wav", np.tile(bursts(0, 60), 30))
    with started("features long.wav -o out --memory 56M --threads 1") as process:
        while not (drafts := list(Path("out").glob(".*/*/*.tmp"))):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        succeed("features in -o out")
        assert drafts[0].exists()
        process.kill()
        finish(process)
    assert counts("features in -o out") == (0, 3, 0)
    assert sorted(os.listdir("out")) == ["a.wav.h5", "b.wav.h5", "c.wav.h5"]


def test_mock_audio_is_the_same_on_any_ranks_and_replaces_a_mock_of_features():
    line = "--speakers 2 --utterances 2 --rows 600"
    succeed(f"mock one {line} --columns 2")
    assert figures(f"mock one {line} --audio")["audio_seconds"] == 24
    succeed(f"mock three {line} --audio", ranks=3)
    succeed(f"mock other {line} --audio --seed 1")
    assert names("one") == names("three")
    for name in names("one"):
        ours = Path("one", name).read_bytes()
        assert ours == Path("three", name).read_bytes()
        assert (ours == Path("other", name).read_bytes()) != name.endswith(".wav")
    found = figures("features one/train.csv -o out")
    assert (found["extracted"], found["audio_seconds"]) == (4, 24)
    assert 0.5 < found["rows"] / 2400 < 0.9
    refusal("mock new --audio --columns 3", "--columns", status=2)
