#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

usage='Usage: deploy/throwaway-cluster.sh sge|slurm|none [--hosts N] [--slots N] [-- COMMAND...]
       deploy/throwaway-cluster.sh fetch
Starts a real scheduler on hosts made of namespaces (3 with 2 slots each), runs COMMAND or a shell on the host
"front", and then removes it all. Needs root. Files are shared; the network reaches nothing outside.
Inside, "node run|cut|mend|off|on NAME" acts on node1, node2 and so on.
"fetch" only unpacks the schedulers in build-schedulers/, which the first start does too. They are never installed.
The exit status is that of COMMAND, or 77 if this system cannot make such a cluster.'

wrong_usage() { printf '%s\n%s\n' "$1" "$usage" >&2 && exit 2; }
cannot() { echo "No throwaway cluster here: $1" >&2 && exit 77; }

unpacked=$project/build-schedulers

# Installing these packages would start their daemons, now and at every boot. Only their libraries are installed.
fetch() {
  [[ -z ${MIXTIDE_NO_INSTALL:-} ]] || return 0
  install_packages iproute2 procps util-linux
  mkdir -p "$unpacked"
  exec {lock}<"$unpacked"
  flock "$lock"
  if [[ ! -e $unpacked/libraries ]]; then
    heading "Unpacking Grid Engine and Slurm in $unpacked"
    local package packages=(gridengine-{common,master,exec,client} slurm{ctld,d,-client,-wlm-basic-plugins} munge)
    download() { (cd "$unpacked" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${packages[@]}"); }
    download || { apt-get update -qq || true && download; }
    for package in "$unpacked"/*.deb; do
      dpkg-deb --extract "$package" "$unpacked"
      dpkg-deb --field "$package" Depends
      rm "$package"
    done | grep -oE '\<lib[a-z0-9.+-]+' | sort -u >"$unpacked/libraries.new"
    mv "$unpacked/libraries.new" "$unpacked/libraries"
  fi
  local libraries
  mapfile -t libraries <"$unpacked/libraries"
  install_packages "${libraries[@]}"
  exec {lock}<&-
}

scheduler=${1:-}
case $scheduler in
  sge | slurm | none) shift ;;
  fetch) fetch && exit 0 ;;
  -h | --help) echo "$usage" && exit 0 ;;
  *) wrong_usage 'Name a scheduler.' ;;
esac
hosts=3 slots=2
while (($# > 0)); do
  case $1 in
    --hosts | --slots)
      [[ ${2:-} =~ ^[1-9][0-9]?$ ]] || wrong_usage "$1 takes a number from 1 to 99."
      declare "${1#--}=$2"
      shift 2
      ;;
    --) shift && break ;;
    *) wrong_usage "Unknown option $1" ;;
  esac
done
(($# > 0)) || set -- env PS1='\h:\w\$ ' bash --norc

((EUID == 0)) || cannot 'it needs root.'
# When the first process of the PID namespace ends, the kernel ends the rest, and the namespaces with them.
isolated=(setpriv --pdeathsig KILL unshare --net --uts --ipc --mount --pid --fork --mount-proc --kill-child)
"${isolated[@]}" true || cannot 'namespaces are not allowed.'
if [[ $scheduler == none ]]; then
  install_packages iproute2
else
  fetch
  [[ -e $unpacked/libraries ]] || cannot 'the schedulers are not unpacked, and MIXTIDE_NO_INSTALL is set.'
fi
"${isolated[@]}" sh -c 'ip link add type bridge && ip link add type veth' ||
  cannot 'ip cannot make bridges and veth links.'
[[ $scheduler != sge ]] || "${isolated[@]}" mount -t overlay overlay -o lowerdir=/etc:/usr/lib /usr/lib ||
  cannot 'overlay mounts are not allowed.'

# Daemons on a busy machine now and then miss each other for good, so a start that stalls is made again.
for patience in 40 80 160; do
  status=0
  "${isolated[@]}" "$project/deploy/throwaway/front.sh" "$scheduler" "$hosts" "$slots" "$unpacked" $patience "$@" ||
    status=$?
  ((status == 111)) || exit $status
done
fail "$scheduler did not start in three tries."
