#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

usage='Usage: deploy/demo.sh [-DCMAKE_OPTION=VALUE...]
Installs what is missing, builds in build/, makes mock recordings in demo-output/ and runs a whole
speaker experiment on them with two MPI ranks.'

for word in "$@"; do
  case $word in
    -D*) ;;
    -h | --help) echo "$usage" && exit 0 ;;
    *) printf 'Unknown option %s\n%s\n' "$word" "$usage" >&2 && exit 2 ;;
  esac
done

build "$project/build" mixtide_program "$@"
cd "$project"
mkdir -p demo-output

show() {
  heading "$*"
  "$@"
}

mixtide=build/bin/mixtide
two_ranks=(mpirun -np 2 --bind-to none --oversubscribe)

show $mixtide mock demo-output/data --audio
show "${two_ranks[@]}" $mixtide run --recipe gmm-default --protocol demo-output/data --audio demo-output/data \
  --memory 256M -o demo-output/experiment
heading "Done. The equal error rate (EER) is above, and the report is $project/demo-output/experiment/report.html"
