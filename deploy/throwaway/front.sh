#!/usr/bin/env bash
# The first process of a throwaway cluster: front.sh SCHEDULER HOSTS SLOTS UNPACKED SECONDS COMMAND...
# Its status is 111 if, and only if, the cluster is not up within SECONDS.
set -euo pipefail
(($$ == 1)) || { echo 'Run deploy/throwaway-cluster.sh instead.' >&2 && exit 2; }
scheduler=$1 hosts=$2 slots=$3 unpacked=$4 patience=$5
shift 5
here=$(dirname "$0")

# All state lies in memory that only these namespaces see.
state=/run/cluster
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir -p $state/{bin,nodes,packages}
mkdir -m 1777 $state/tmp
cp "$here/node.sh" $state/bin/node
[[ $scheduler == none ]] || mount --bind -o ro "$unpacked" $state/packages

# Nothing may point a client at the real cluster that this host may belong to.
unset "${!SGE_@}" "${!SLURM_@}" "${!SBATCH_@}" JOB_ID NSLOTS PE_HOSTFILE ARC
export PATH=$state/bin:$PATH TMPDIR=$state/tmp
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp

hostname front
ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.254/24 dev switch
ip link set switch address 02:00:0a:4d:00:fe up
printf '%s\n' '127.0.0.1 localhost' '10.77.0.254 front' >$state/hosts
nodes=()
for ((i = 1; i <= hosts; i++)); do
  nodes+=("node$i")
  echo "10.77.0.$i node$i" >>$state/hosts
  ip netns add "node$i"
  ip link add "node$i" type veth peer name eth0 netns "node$i"
  ip link set "node$i" master switch up
  ip -n "node$i" address add "10.77.0.$i/24" dev eth0
  ip -n "node$i" link set eth0 up
  ip -n "node$i" link set lo up
done
mount --bind $state/hosts /etc/hosts

# await SECONDS COMMAND...: repeats it until it succeeds.
await() {
  local end=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < end)) || return 1
    sleep 0.2
  done
}

# Each scheduler's file sets the environment, and defines `start`, which also writes the nodes' boot script.
case $scheduler in
  sge)
    # shellcheck source=deploy/throwaway/sge.sh
    source "$here/sge.sh"
    ;;
  slurm)
    # shellcheck source=deploy/throwaway/slurm.sh
    source "$here/slurm.sh"
    ;;
  none)
    export OMPI_MCA_plm_rsh_agent='node run' OMPI_MCA_plm_rsh_no_tree_spawn=1
    start() {
      : >$state/boot
      for name in "${nodes[@]}"; do node on "$name"; done
    }
    ;;
esac

(start) </dev/null >$state/start.log 2>&1 &
starter=$!
over() { ! kill -0 "$starter" 2>/dev/null; }
if ! await "$patience" over || ! wait "$starter"; then
  echo "The throwaway cluster did not come up:" >&2
  tail -n 20 $state/start.log >&2
  exit 111
fi
"$@" || exit $(($? == 111 ? 1 : $?))
