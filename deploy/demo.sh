#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

usage='Usage: deploy/demo.sh [-DCMAKE_OPTION=VALUE...]
Installs what is missing, builds in build/, makes mock speech features in demo-output/ and trains a
universal background model on them with two MPI ranks.'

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

show $mixtide mock demo-output/data --speakers 40 --utterances 10 --rows 1000
show $mixtide scan demo-output/data/train.csv
show "${two_ranks[@]}" $mixtide gmm demo-output/data/train.csv -k 256 --kmeans-iterations 10 --iterations 10 \
  --memory 256M -o demo-output/ubm.h5
show $mixtide info demo-output/ubm.h5
show "${two_ranks[@]}" $mixtide predict demo-output/ubm.h5 demo-output/data/probe.csv -o demo-output/scores.h5
heading "Done. The model is $project/demo-output/ubm.h5; docs/guide.md goes on from here."
