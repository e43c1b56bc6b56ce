#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

usage='Usage: deploy/gpu-bundle.sh [FILE.tar.gz] [-DCMAKE_OPTION=VALUE...]
Builds in build/ and packs mixtide, its GPU tests and benchmarks, Open MPI and every library they need, for a
GPU host without network or package manager. FILE defaults to build/mixtide-gpu.tar.gz. On that host:
  tar xf mixtide-gpu.tar.gz && mixtide-gpu/check'

archive=$project/build/mixtide-gpu.tar.gz
options=()
for word in "$@"; do
  case $word in
    -D*) options+=("$word") ;;
    *.tar.gz) archive=$word ;;
    -h | --help) echo "$usage" && exit 0 ;;
    *) printf 'Unknown option %s\n%s\n' "$word" "$usage" >&2 && exit 2 ;;
  esac
done

programs=(mixtide gpu_kernel_tests gpu_card_tests gpu_training)
install_packages libgtest-dev libgmock-dev libboost-context-dev
build "$project/build" gpu_card_tests -DMIXTIDE_CUDA=ON -DMIXTIDE_TESTS=ON -DMIXTIDE_BENCH=ON "${options[@]}"
cmake --build "$project/build" --target gpu_kernel_tests gpu_training --parallel "$jobs"

heading "Packing $archive"
[[ $(ompi_info --version) == 'Open MPI v4.'* ]] || fail 'only Open MPI 4 can be packed. Use Debian 12 or Ubuntu 22.04 to 24.04.'
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/mixtide-gpu
mkdir -p "$bundle"/{bin,lib/openmpi,lib/pmix,share}

mpi_path() { ompi_info --path "$1" --parsable | sed -n '1s/^path:[a-z]*://p'; }
# libraries_of FILE...: all that they load, by absolute path.
libraries_of() { ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u; }

# Plug-ins for fast networks and OpenSHMEM would bring large libraries, and the bundle is for one host.
mapfile -t plugins < <(find "$(mpi_path pkglibdir)" -name 'mca_*.so' |
  grep -vE 'ucx|ofi|psm|openib|usnic|flux|netlink|mca_(atomic|memheap|scoll|spml|sshmem)_')
pmix=$(dirname "$(realpath "$(libraries_of "${plugins[@]}" | grep /libpmix)")")
cp "${plugins[@]}" "$bundle/lib/openmpi"
cp "$pmix"/pmix/*.so "$bundle/lib/pmix"
cp -rL "$(mpi_path pkgdatadir)" "$bundle/share/openmpi"
cp -L "$(command -v mpirun)" "$(command -v orted)" "$bundle/bin"
executables=("${programs[@]/#/$project/build/bin/}")
cp "${executables[@]}" "$bundle/bin"

# The C and C++ runtimes are the host's own, since its driver is built against them.
libraries_of "${executables[@]}" "$bundle"/bin/{mpirun,orted} "$bundle"/lib/*/*.so |
  grep -vE '/lib(c|m|dl|rt|pthread|resolv|util|mvec|stdc\+\+|gcc_s)\.so' | xargs -d '\n' cp -L -t "$bundle/lib"
(cd "$bundle/bin" && strip "${programs[@]}")

cp "$project/deploy/gpu-check.sh" "$bundle/check"
cp "$project/deploy/gpu-with.sh" "$bundle/with"
cp "$project/bench/gpu_torch.py" "$project/LICENSE" "$bundle/share"
{
  echo "commit $(git -C "$project" describe --always --dirty 2>/dev/null || echo unknown)"
  hash=$(cd "$project" && find gpu/kernels -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
  echo "kernel sources ${hash:0:16}"
  echo "needs $(getconf GNU_LIBC_VERSION) or later"
} >"$bundle/share/origin"

tar -C "$staging" -czf "$staging/archive" mixtide-gpu
size=$(stat -c %s "$staging/archive")
((size < 50 << 20)) || fail "the bundle would take $((size >> 20)) MiB, and the limit is 50. Name fewer CMAKE_CUDA_ARCHITECTURES."
mv "$staging/archive" "$archive"
echo "$archive: $((size >> 20)) MiB, unpacked $(du -sm "$bundle" | cut -f1) MiB"
