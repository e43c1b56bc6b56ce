# shellcheck shell=bash disable=SC2154
# Slurm for front.sh: the partition all. It is quick to schedule, and to give up on a host.
slurm=$state/slurm
plugins=$(echo "$state"/packages/usr/lib/*/slurm-wlm)
export SLURM_CONF=$slurm/slurm.conf PATH=$state/packages/usr/bin:$PATH
export LD_LIBRARY_PATH=$plugins${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

all_nodes_idle() { [[ $(sinfo --noheader --format='%D %t') == "$hosts idle" ]]; }

start() {
  local daemons=$state/packages/usr/sbin name
  mkdir -p "$slurm/saved"
  cd "$slurm" || return
  for name in "${nodes[@]}"; do mkdir "spool-$name" "tmp-$name"; done
  cat >slurm.conf <<CONFIGURATION
ClusterName=throwaway
SlurmctldHost=front
SlurmUser=root
PluginDir=$plugins
AuthType=auth/munge
AuthInfo=socket=$slurm/munge.socket,cred_expire=15
StateSaveLocation=$slurm/saved
SlurmdSpoolDir=$slurm/spool-%n
TmpFS=$slurm/tmp-%n
SlurmctldPidFile=$slurm/front.pid
SlurmdPidFile=$slurm/%n.pid
SlurmctldLogFile=$slurm/front.log
SlurmdLogFile=$slurm/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdTimeout=20
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
NodeName=node[1-$hosts] CPUs=$slots RealMemory=$((slots * 4096)) State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES State=UP
CONFIGURATION
  echo CgroupPlugin=cgroup/v1 >cgroup.conf
  (umask 077 && head -c 1024 /dev/urandom >munge.key)
  "$daemons/munged" --force --key-file="$slurm/munge.key" --socket="$slurm/munge.socket" \
    --pid-file="$slurm/munge.pid" --log-file="$slurm/munge.log" --seed-file="$slurm/munge.seed"
  # Debian's names for the daemons end in -wlm in some releases.
  env "$daemons"/slurmctld*
  echo "$daemons"/slurmd* -d "$daemons"/slurmstepd* >"$state/boot"
  for name in "${nodes[@]}"; do node on "$name"; done
  await 120 all_nodes_idle
}
