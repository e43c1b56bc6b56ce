"""mpirun over hosts that reach each other by TCP alone."""

import json
from pathlib import Path

from harness import PROGRAM, finish, started, succeed
from throwaway import (
    LONG,
    NETWORK,
    PATIENCE,
    SAVING,
    SHORT,
    freeze_after_checkpoint,
    logs,
    output,
    ranks,
    single_process_model,
    thaw,
    until,
)


def on_hosts(hosts, line):
    return {"line": ["--host", hosts, PROGRAM, *line], "program": "mpirun", "env": NETWORK}


def bytes_sent_by(host):
    (link,) = json.loads(output("ip", "-json", "-stats", "link", "show", host))
    return link["stats64"]["rx"]["bytes"]


def test_three_hosts():
    expected = single_process_model(SHORT)
    result = succeed(
        **on_hosts("node1,node2:2,node3", [*SHORT, "--json", "-o", "model.h5"]), timeout=PATIENCE
    )
    assert json.loads(result.out)["ranks"] == 4
    assert Path("model.h5").read_bytes() == expected
    assert all(bytes_sent_by(host) > 10_000 for host in ("node1", "node2", "node3"))


def test_dead_link():
    expected = single_process_model(LONG)
    training = on_hosts("node1,node2,node3", [*LONG, *SAVING, "--stall-timeout", "10s"])
    with open("log", "w") as log, started(**training, stderr=log) as process:
        frozen = freeze_after_checkpoint()
        output("node", "cut", "node3")
        thaw(frozen)
        until(lambda: "stalled" in logs() and not ranks())
        # mpirun itself waits until it hears from the node again.
        output("node", "mend", "node3")
        assert finish(process, PATIENCE).status == 75, logs()
    assert "rank 2" in logs() and "node3" in logs()

    result = succeed(**on_hosts("node1,node2", [*LONG, *SAVING]), timeout=PATIENCE)
    assert "resumed_from_iteration" in json.loads(result.out)
    assert Path("model.h5").read_bytes() == expected
