#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../deploy/common.sh"

usage='Usage: bench/run.sh speed|memory|cluster|faults|checkpoints|front-end|experiment|split|formats|embeddings [CASE...] [OPTION...]
Installs what is missing and the peers, builds in build/ and prints a table.
Add --help for the cases and options of each; docs/performance.md and docs/scaling.md have the methods.'

case ${1:-} in
  speed | memory | cluster | faults | checkpoints | front-end | experiment | split | formats | embeddings) ;;
  -h | --help) echo "$usage" && exit 0 ;;
  *) echo "$usage" >&2 && exit 2 ;;
esac

install_packages "${build_packages[@]}" time procps
build "$project/build" mixtide_program -DMIXTIDE_BENCH=ON >&2
cmake --build "$project/build" --target fma_peak uneven_ranks fault_shim >&2
use_python "$project/bench/requirements.txt"
[[ $1 != embeddings ]] || use_python "$project/bench/requirements-faiss.txt"
export XDG_CACHE_HOME=$project/build/cache
exec python "$project/bench/${1//-/_}.py" "${@:2}"
