"""Compares twenty iterations of EM with and without --shortlist, from one start, on real speech.

Needs MIXTIDE_REFERENCE_DATA, or --rows. A tenth of the files is held out. Times are of the whole command, on
one thread, with reading and the exact last pass.
"""

import argparse
import json
import os
import sys
from pathlib import Path

from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json, words
from watch import measure

COMPONENTS = {"diag": 2048, "spherical": 2048, "tied": 2048, "full": 256}
MARGIN = 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=Path, help="other data than the reference speech")
    parser.add_argument("--iterations", type=positive, default=20, help="default: %(default)s")
    parser.add_argument("--quick", action="store_true", help="an eighth of the components")
    arguments = parse_arguments(parser, COMPONENTS)
    mixtide, work = arguments.programs / "mixtide", arguments.work.resolve()
    if arguments.rows is None and "MIXTIDE_REFERENCE_DATA" not in os.environ:
        sys.exit("Set MIXTIDE_REFERENCE_DATA to the folder of the reference data, or give --rows.")
    rows = arguments.rows or Path(os.environ["MIXTIDE_REFERENCE_DATA"]) / "speech" / "features"
    start, model = work / "shortlist-start.h5", work / "shortlist-model.h5"

    def part(name: str) -> list[str]:
        return words(rows, "--holdout", 0.1, "--part", name, "--json", "--device", "cpu")

    goals = Goals()
    table = []
    for form in arguments.cases:
        components = COMPONENTS[form] // (8 if arguments.quick else 1)
        log(f"{form}: a start of {components} components")
        seeding = words("-k", components, "--no-relocate", "--kmeans-iterations", 5, "--iterations", 0)
        run_json(mixtide, "gmm", *part("train"), *seeding, "--fresh", "-o", start)
        line = words(mixtide, "gmm", *part("train"), "--init", start, "--covariance", form, "--threads", 1)
        line += words("--iterations", arguments.iterations, "--tolerance", 0, "--variance-floor", 0.01)
        seconds, scores = [], []
        for mode in ([], ["--shortlist"]):
            run = measure([*line, *mode, "--fresh", "-o", str(model)], work)
            if run.status != 0:
                sys.exit(f"{form} ended with status {run.status}:\n{run.messages}")
            seconds.append(run.cpu_seconds)
            scores.append(run_json(mixtide, "predict", model, *part("holdout"))["log_likelihood"])
        found = json.loads(run.output)
        gain = scores[1] - scores[0]
        table.append(
            [
                *words(form, components),
                *(f"{value:.1f}" for value in (*seconds, seconds[0] / seconds[1])),
                *words(found["shortlist_builds"], f"{found['missed_mass']:.2%}", f"{gain:+.4f}"),
                goals.judge(f"within {MARGIN}", abs(gain) <= MARGIN) if form == "diag" else "",
            ]
        )
        log(" | ".join(table[-1]))

    print(f"{describe_host()}; {found['rows']:,} rows, {arguments.iterations} iterations")
    header = ["Covariance", "K", "Plain, CPU s", "Shortlist, CPU s", "Speed-up", "Builds", "Missed mass"]
    print_table([*header, "Held-out log-likelihood less plain EM's", "Goal"], table)
    goals.exit()


if __name__ == "__main__":
    main()
