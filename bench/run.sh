#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../deploy/common.sh"

benchmarks=(compare speed memory cluster faults checkpoints front-end experiment split formats covariance embeddings
  optima likelihood online shortlist estimators many-fits metrics importance)
usage="Usage: bench/run.sh BENCHMARK [CASE...] [OPTION...]
Installs what is missing and the peers, builds in build/ and prints a table.
Benchmarks: ${benchmarks[*]}.
Add --help for the cases and options of each; docs/performance.md and docs/scaling.md have the methods."

[[ ${1:-} != -h && ${1:-} != --help ]] || { echo "$usage" && exit 0; }
[[ " ${benchmarks[*]} " == *" ${1:-} "* ]] || { echo "$usage" >&2 && exit 2; }

install_packages "${build_packages[@]}" time procps python3-dev
use_python "$project/bench/requirements.txt"
build "$project/build" mixtide_program -DMIXTIDE_BENCH=ON "${python_options[@]}" >&2
cmake --build "$project/build" --target fma_peak uneven_ranks fault_shim _core >&2
[[ $1 != embeddings ]] || use_python "$project/bench/requirements-faiss.txt"
# shellcheck source=bench/install_peers.sh
[[ $1 != compare ]] || source "$project/bench/install_peers.sh"
export XDG_CACHE_HOME=$project/build/cache PYTHONPATH=$project/build/python
exec python "$project/bench/${1//-/_}.py" "${@:2}"
