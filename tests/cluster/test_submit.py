"""What submit does before any scheduler is involved."""

import os
import random
import subprocess
from pathlib import Path

import pytest
from harness import refusal, succeed, words

TRAINING = "gmm . -k 4 -o model.h5"


def settings(options, command=TRAINING):
    """A function that gives the values of a variable as bash reads it from the printed script."""
    script = succeed(["submit", "--print", *words(options), "--", *words(command)]).out
    assert not any(Path().iterdir())
    assert not [line for line in script.splitlines() if line.lstrip().startswith(("#$", "#SBATCH"))]

    def values(name):
        reader = script.split("\n\n")[0] + f'\nprintf "%s\\0" "${{{name}[@]}}"'
        printed = subprocess.run(["bash"], input=reader.encode(), capture_output=True, check=True).stdout
        return [os.fsdecode(value) for value in printed.split(b"\0")[:-1]]

    return values


def test_grid_engine_request():
    job = settings(
        "--scheduler sge --slots 32-128 --threads 4 --parallel-environment mpi --queue long.q "
        "--memory 4G --time-limit 1d"
    )
    request = " ".join(job("request"))
    assert "-pe mpi 32-128 -q long.q -l h_rt=24:00:00 -l h_vmem=1328M" in request
    assert job("command") == words(
        f"gmm --threads 4 --memory {4 << 30} --time-limit 85800s --device cpu . -k 4 -o model.h5"
    )


def test_gpu_jobs_avoid_h_vmem():
    job = settings("--scheduler sge --memory 4G --gpus 2 --gpu-resource ngpus")
    request = " ".join(job("request"))
    assert "h_vmem" not in request
    assert request.endswith("-l mem_free=4480M -l ngpus=2")
    assert "--device gpu" in " ".join(job("command"))


def test_slurm_request():
    request = settings("--scheduler slurm --slots 8-64 --threads 8 --memory 4G --time-limit 90m --gpus 1")(
        "request"
    )
    assert set(words("--nodes=1-8 --cpus-per-task=8 --mem-per-cpu=560M --time=1:30:00 --gres=gpu:1")) < set(
        request
    )
    extra = ["--scheduler-options", "-A speech --comment='two $words'"]
    request = settings([*words("--scheduler slurm --slots 8"), *extra])("request")
    assert "--ntasks=8" in request
    assert request[-3:] == ["-A", "speech", "--comment=two $words"]


def test_any_bytes_stay_one_word():
    draw = random.Random(1)
    paths = [os.fsdecode(bytes([47, *draw.choices(range(1, 256), k=20)])) for _ in range(100)]
    paths += ["x\n#$ -h\n#SBATCH --hold\n", "$(touch x)", "'", "\\", "\\x41", "~", "*", "--fresh"]
    job = settings("--scheduler sge", [*words("mixtide gmm --fresh -k 4 -o model.h5 --"), *paths])
    assert job("command")[-len(paths) - 1 :] == ["--", *paths]
    assert job("command").count("--fresh") == 1
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"-- {TRAINING}", "--scheduler is missing"),
        (f"--scheduler sge {TRAINING}", "put it after --"),
        (f"--scheduler sge --slots 4 -- {TRAINING}", "qconf -spl"),
        (f"--scheduler slurm --slots 8-4 -- {TRAINING}", "a range such as 32-128"),
        (f"--scheduler slurm --slots 6 --threads 4 -- {TRAINING}", "multiples of 4"),
        (f"--scheduler slurm --parallel-environment mpi -- {TRAINING}", "Slurm has no"),
        (f"--scheduler sge --queue a;b -- {TRAINING}", "--queue takes a name"),
        (f"--scheduler sge --scheduler-options a\\b -- {TRAINING}", "backslash"),
        (f"--scheduler sge -- {TRAINING} --memory=1G", "give --memory to submit"),
        (f"--scheduler sge -- {TRAINING} --iteration 5", "Did you mean --iterations?"),
        (f"--scheduler sge -- {TRAINING} :", "lone ':'"),
        ("--scheduler sge -- gmm . -k 4", "-o is missing"),
        (f"--scheduler sge -- {TRAINING} --init a.h5 --restarts 2", "repeat the same run"),
        ("--scheduler sge -- predict m.h5 . --posteriors 2", "--posteriors needs -o"),
        ("--scheduler sge -- gnm . -k 4", "Did you mean gmm?"),
        ("--scheduler sge -- submit", "another submit"),
    ],
)
def test_wrong_usage(line, message):
    refusal(f"submit --print {line}", message, status=2)
