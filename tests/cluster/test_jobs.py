"""Jobs on a real Grid Engine or Slurm with three nodes of two slots."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from harness import MIB, PROGRAM, finish, run, started, succeed, words
from throwaway import (
    LONG,
    NETWORK,
    PATIENCE,
    SAVING,
    SHORT,
    freeze_after_checkpoint,
    host_of,
    logs,
    output,
    ranks,
    single_process_model,
    thaw,
    until,
)

SCHEDULER = os.environ.get("MIXTIDE_TEST_SCHEDULER")
SLURM = SCHEDULER == "slurm"
DEPLOY = Path(__file__).parents[2] / "deploy"


def submission(options, command):
    parallel = [] if SLURM else ["--parallel-environment", "mpi"]
    line = ["submit", "--scheduler", SCHEDULER, *parallel, "--wait", *words(options), "--", *command]
    return {"line": line, "env": NETWORK}


def queue():
    return output("squeue", "--noheader") if SLURM else output("qstat")


def runs():
    """The id and the number of ranks of each job that has started."""
    return [(job, int(count)) for job, count in re.findall(r"job (\d+), run \d+ .*: (\d+) rank", logs())]


def resumes_to(expected, process):
    result = finish(process, 2 * PATIENCE)
    assert result.status == 0, result.err
    assert "resumed_from_iteration" in json.loads(result.out), result.err
    assert Path("model.h5").read_bytes() == expected


@pytest.fixture(autouse=True)
def show_logs():
    yield
    print(logs(), queue())


def test_slot_range(monkeypatch):
    awkward = 'it\'s "$HOME" `touch x` %j,a:b\\n é\n#$ -h\n#SBATCH --hold\n'
    Path(awkward).mkdir()
    monkeypatch.chdir(awkward)
    expected = single_process_model(SHORT)
    command = [*SHORT, "--extension", "", "--json", "-o", awkward]
    result = succeed(**submission("--slots 2-16 --threads 2 --memory 128M", command), timeout=PATIENCE)
    figures = json.loads(result.out)
    assert (figures["ranks"], figures["threads"]) == (3, 2)
    assert figures["peak_memory_bytes"] <= 128 * MIB
    assert Path(awkward).read_bytes() == expected
    assert len(runs()) == 1


def test_experiment():
    succeed("mock voices --audio --speakers 6 --utterances 3")
    command = words("run --protocol voices --audio voices --set ubm.components=16 --json")
    alone = json.loads(succeed([*command, "-o", "alone"]).out)
    result = succeed(
        **submission("--slots 6 --threads 2 --memory 192M", [*command, "-o", "job"]), timeout=PATIENCE
    )
    assert (json.loads(result.out)["ranks"], json.loads(result.out)["eer"]) == (3, alone["eer"])
    assert Path("job/scores-dev.csv").read_bytes() == Path("alone/scores-dev.csv").read_bytes()


def test_bad_input():
    Path("data.h5").write_bytes(b"\x89HDF\r\n\x1a\n cut short")
    result = run(**submission("--slots 4", words("kmeans data.h5 -k 2 -o model.h5")), timeout=PATIENCE)
    assert result.status == 1
    assert "mixtide: error: " in result.err and "data.h5" in result.err
    until(lambda: not queue())
    assert [count for _, count in runs()] == [4]

    before = set(Path().iterdir())
    result = run(**submission("--queue nowhere", words("kmeans data.h5 -k 2 -o model.h5")))
    assert result.status == 1
    assert "the scheduler refused the job" in result.err
    assert set(Path().iterdir()) == before


def test_time_limit():
    expected = single_process_model(LONG)
    # Of a minute, training gets 30 s. --fresh must not make the follow-up start again.
    options = "--slots 2-3 --memory 128M --time-limit 1m"
    with started(**submission(options, [*LONG, *SAVING, "--fresh"])) as process:
        frozen = freeze_after_checkpoint()
        if not SLURM:
            limits = Path(f"/proc/{frozen[0]}/limits").read_text()
            assert re.search(rf"Max address space +{800 * MIB} ", limits)
        time.sleep(30 - min(int(output("ps", "-o", "etimes=", "-p", str(p))) for p in frozen.values()) + 2)
        thaw(frozen)
        resumes_to(expected, process)
    assert "time limit" in logs()
    assert len({job for job, _ in runs()}) >= 2
    until(lambda: not queue())


def test_schedulers_warning():
    """The limit is the queue's, and submit was not told of it."""
    expected = single_process_model(LONG)
    if not SLURM:
        output("qconf", "-mattr", "queue", "h_rt", "0:0:30", "all.q")
    with started(**submission("--slots 3", [*LONG, *SAVING])) as process:
        frozen = freeze_after_checkpoint()
        if SLURM:
            output("scontrol", "update", f"JobId={runs()[0][0]}", "TimeLimit=2")
        status = Path(f"/proc/{frozen[0]}/status")
        warnings = 1 << signal.SIGUSR1 - 1 | 1 << signal.SIGUSR2 - 1
        until(lambda: int(re.search(r"ShdPnd:\s+(\w+)", status.read_text())[1], 16) & warnings)
        thaw(frozen)
        resumes_to(expected, process)
    assert len({job for job, _ in runs()}) >= 2


def test_deletion():
    expected = single_process_model(LONG)
    with started(**submission("--slots 3 --retry-delay 1s", [*LONG, *SAVING, "--fresh"])) as process:
        frozen = freeze_after_checkpoint()
        output("scancel" if SLURM else "qdel", runs()[0][0])
        time.sleep(2)
        thaw(frozen)
        result = finish(process, PATIENCE)
    assert result.status == 75
    assert "deleted or killed" in result.err
    assert (queue(), len(runs())) == ("", 1)

    (script,) = Path().glob("mixtide-job-*/job.sh")
    succeed([script, "submit"], program="bash", env=NETWORK)
    with started([script, "wait"], program="bash") as process:
        resumes_to(expected, process)


def test_killed_ranks():
    single_process_model(SHORT)
    options = "--slots 3 --follow-ups 1 --retry-delay 1s"
    with started(**submission(options, [*LONG, *SAVING, "--restarts", "100"])) as process:
        for count in (1, 2):
            until(lambda count=count: len(runs()) == count and len(ranks()) == 3)
            os.kill(ranks()[2], signal.SIGKILL)
        result = finish(process, PATIENCE)
    assert result.status == 75
    assert "No follow-ups are left" in result.err
    until(lambda: not queue())
    assert len(runs()) == 2


def lose_node(rank, *options):
    expected = single_process_model(LONG)
    command = [*LONG, *SAVING, *options]
    with started(**submission("--slots 2-3 --retry-delay 30s", command)) as process:
        frozen = freeze_after_checkpoint()
        output("node", "off", host_of(frozen[rank]))
        thaw(frozen)
        resumes_to(expected, process)
    assert runs()[0][1] == 3
    assert len(runs()) >= 2


def test_lost_node():
    lose_node(2, "--stall-timeout", "15s")


def test_lost_first_node():
    lose_node(0)


def test_plain_script():
    """Threads and memory follow the grant: one core, and a fraction of the host's memory."""
    expected = single_process_model(SHORT)
    path = {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    if SLURM:
        submit = f"sbatch --wait --nodes=2-3 --cpus-per-task=1 --mem=600M -o log {DEPLOY}/job-slurm.sh"
    else:
        submit = f"qsub -sync y -pe mpi 2-3 -l h_vmem=600M -o log {DEPLOY}/job-sge.sh"

    def figures(*arguments):
        succeed(
            [*words(submit), *SHORT[1:], "--json", *arguments],
            program="env",
            env=NETWORK | path,
            timeout=PATIENCE,
        )
        log = logs()
        Path("log").unlink()
        return json.JSONDecoder().raw_decode(log, log.index("{"))[0]

    plan = figures("--dry-run")
    assert (plan["ranks"], plan["threads"]) == (3, 1)
    assert plan["memory_bytes"] <= 300 * MIB
    figures("-o", "model.h5")
    assert Path("model.h5").read_bytes() == expected
