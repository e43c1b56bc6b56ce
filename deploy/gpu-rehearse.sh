#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

usage='Usage: deploy/gpu-rehearse.sh FILE.tar.gz [PART...]
Runs the check of a GPU bundle in a root that holds only bash, coreutils and the C and C++ runtimes, with
loopback as its only network. It has no card, so only the default part, host, can pass. Needs root.'

case ${1:-} in
  *.tar.gz) ;;
  -h | --help) echo "$usage" && exit 0 ;;
  *) echo "$usage" >&2 && exit 2 ;;
esac
((EUID == 0)) || fail 'run it as root, for chroot.'
install_packages iproute2

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
mkdir -p "$root"/{bin,usr/bin,dev/shm,etc,proc,root,tmp}
tar -C "$root" -xf "$1"
tools=()
for name in bash basename cat dirname env mktemp rm tail tee timeout; do tools+=("$(type -P "$name")"); done
cp "${tools[@]}" "$root/usr/bin"
ln -s /usr/bin/bash "$root/bin/sh"
# The runtimes, and whatever else those tools load.
{
  ldd "${tools[@]}"
  ldd "$root"/mixtide-gpu/bin/* | grep -E '/lib(c|m|dl|rt|pthread|resolv|util|mvec|stdc\+\+|gcc_s)\.so'
} | grep -oE '/[^ ]+\.so[^ ]*' | sort -u | xargs -d '\n' cp -L --parents -t "$root"
echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
ln -s /proc/self/fd "$root/dev/fd"

parts=("${@:2}")
# The mounts and the network exist only for this command.
# shellcheck disable=SC2016
unshare --mount --net bash -euc '
  root=$1 && shift
  ip link set lo up
  mount -t proc proc "$root/proc"
  for device in null zero urandom; do touch "$root/dev/$device" && mount --bind "/dev/$device" "$root/dev/$device"; done
  chroot "$root" /usr/bin/env -i HOME=/root PATH=/usr/bin /mixtide-gpu/check -o /report "$@" ||
    { cat "$root/report" && exit 1; }' rehearse "$root" "${parts[@]:-host}"
