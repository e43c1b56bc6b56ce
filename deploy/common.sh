# shellcheck shell=bash
# What the scripts in deploy/, bench/ and .ci/ share. Source it.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=${MIXTIDE_JOBS:-$(nproc)}

# Debian and Ubuntu use the same names for all of these.
build_packages=(
  g++ cmake make ninja-build pkg-config openmpi-bin libopenmpi-dev libhdf5-openmpi-dev libtbb-dev libhwy-dev
  libboost-program-options-dev libfmt-dev nlohmann-json3-dev libxxhash-dev liblzf-dev
  libdeflate-dev libblosc-dev libzstd-dev libsndfile1-dev libsamplerate0-dev libtomlplusplus-dev
)

# For CMake: build the Python package for the environment that use_python makes.
# shellcheck disable=SC2034
python_options=(-DMIXTIDE_PYTHON=ON "-DPython_EXECUTABLE=$project/build-python/bin/python")

heading() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }

fail() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# install_packages NAME...: installs those that are missing, as root or through sudo.
install_packages() {
  [[ -z ${MIXTIDE_NO_INSTALL:-} ]] || return 0
  local otherwise='or get the libraries as docs/building.md says and set MIXTIDE_NO_INSTALL=1'
  command -v apt-get >/dev/null || fail "found no apt-get. Use Debian or Ubuntu, $otherwise."

  local name missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for name in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] || missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "found no sudo. Have root run 'apt-get install ${missing[*]}', $otherwise."
    as_root=(sudo "${as_root[@]}")
  fi
  heading "Installing ${missing[*]}"
  # One unreachable repository fails the update, though the others may well have the packages.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# build FOLDER TARGET [CMAKE_OPTION...]: installs the compiler and libraries, configures and builds.
build() {
  local folder=$1 target=$2
  shift 2
  install_packages "${build_packages[@]}"
  heading "Building $target in $folder"
  # NVIDIA's installer does not put nvcc on the PATH.
  PATH=$PATH:/usr/local/cuda/bin CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} \
    cmake -S "$project" -B "$folder" --log-level=WARNING "$@"
  cmake --build "$folder" --target "$target" --parallel "$jobs"
}

# run_tests FOLDER [CTEST_OPTION...]
run_tests() {
  heading "Testing in $1"
  ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel "$jobs" "${@:2}"
}

# use_python REQUIREMENTS_FILE...: puts a virtual environment with these packages first on the PATH.
use_python() {
  local file environment=$project/build-python
  install_packages python3 python3-venv
  [[ -x $environment/bin/pip ]] || python3 -m venv "$environment"
  for file in "$@"; do "$environment/bin/pip" install --quiet --requirement "$file"; done
  export PATH=$environment/bin:$PATH
}

# Open MPI refuses to run as root unless told twice.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
