#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../deploy/common.sh"

usage='Usage: tests/fuzz/run.sh SECONDS [TARGET...]
Builds the parsers with libFuzzer and the sanitizers in build-fuzz/, and fuzzes each target, or those named, for so
long. Their inputs, logs and any input that fails are kept in build-fuzz/runs/TARGET.'
[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || { echo "$usage" >&2 && exit 2; }
seconds=$1
shift

folder=$project/build-fuzz
install_packages clang-14 libclang-rt-14-dev libgtest-dev libgmock-dev libboost-context-dev
build "$folder" fuzzer -DMIXTIDE_TESTS=ON -DMIXTIDE_FUZZ=ON -DMIXTIDE_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_CXX_COMPILER=clang++-14 -DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS \
  -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"

(($# > 0)) || { mapfile -t names < <("$folder/bin/fuzzer") && set -- "${names[@]}"; }
failed=()
for target in "$@"; do
  run=$folder/runs/$target
  mkdir -p "$run"
  heading "Fuzzing $target"
  if "$folder/bin/fuzzer" "$target" "$run" "$run/corpus" -artifact_prefix="$run/" -max_total_time="$seconds" \
    -timeout=10 -malloc_limit_mb=64 >"$run/log" 2>&1; then
    tail -n 2 "$run/log"
  else
    tail -n 60 "$run/log"
    failed+=("$target")
  fi
done
((${#failed[@]} == 0)) || fail "these targets failed: ${failed[*]}"
