#!/usr/bin/env bash
# The command `node` of a throwaway cluster.
set -euo pipefail
state=/run/cluster
action=${1:-} name=${2:-}
[[ -d $state && $name == node* && -e /run/netns/$name ]] || action=

# Holds the id of the first process of the node, as the front sees it.
first=$state/nodes/$name

case $action in
  run) exec nsenter --target "$(<"$first")" --all --wd="$PWD" sh -c "${*:3}" ;;
  cut) ip link set "$name" down ;;
  mend) ip link set "$name" up ;;
  off)
    ip link set "$name" down
    kill -KILL "$(<"$first")"
    rm "$first"
    ;;
  on)
    ip link set "$name" up
    # shellcheck disable=SC2016
    setsid nsenter --net="/run/netns/$name" unshare --uts --ipc --mount --pid --fork --mount-proc \
      bash -c 'cd / && hostname "$0" && source "$1/boot"; while :; do sleep 1000; done' "$name" $state \
      </dev/null >>"$first.log" 2>&1 &
    until pgrep -P $! >"$first" && [[ $(nsenter --target "$(<"$first")" --uts hostname) == "$name" ]]; do
      kill -0 $!
      sleep 0.05
    done
    ;;
  *)
    echo 'Usage: node run NAME COMMAND...   runs a shell command there, as ssh would
       node cut|mend NAME         takes its link down or up
       node off|on NAME           cuts its power, or boots it' >&2
    exit 2
    ;;
esac
