#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

usage='Usage: deploy/test.sh [--full] [-DCMAKE_OPTION=VALUE...]
Installs what is missing, builds in build/ and runs the tests. --full adds the slow ones.
Tests on reference data run if MIXTIDE_REFERENCE_DATA names its folder, and are skipped otherwise.'

selection=(--label-exclude full)
options=()
for word in "$@"; do
  case $word in
    --full) selection=() ;;
    -D*) options+=("$word") ;;
    -h | --help) echo "$usage" && exit 0 ;;
    *) printf 'Unknown option %s\n%s\n' "$word" "$usage" >&2 && exit 2 ;;
  esac
done

if [[ -n ${MIXTIDE_REFERENCE_DATA:-} ]]; then
  [[ -d $MIXTIDE_REFERENCE_DATA ]] || fail "MIXTIDE_REFERENCE_DATA is $MIXTIDE_REFERENCE_DATA, which is no folder."
  # CTest runs each test in a folder of its own.
  MIXTIDE_REFERENCE_DATA=$(realpath "$MIXTIDE_REFERENCE_DATA")
fi

install_packages "${build_packages[@]}" libgtest-dev libgmock-dev libboost-context-dev \
  time procps strace python3-numpy python3-h5py python3-pytest python3-dev
((EUID != 0)) || "$project/deploy/throwaway-cluster.sh" fetch
if [[ -z ${MIXTIDE_NO_INSTALL:-} ]]; then
  (use_python "$project"/{bench,tests/integration,tests/python}/requirements.txt)
  # Bob's own code checks what we make for it. Its pins would bring in the whole of Bob.
  "$project/build-python/bin/pip" install --quiet --no-deps bob.learn.em==3.3.1 ||
    heading 'Could not install bob.learn.em, so the tests that need it will be skipped'
  options=("${python_options[@]}" "${options[@]}")
fi
build "$project/build" all -DMIXTIDE_TESTS=ON "${options[@]}"
run_tests "$project/build" "${selection[@]}"
