# shellcheck shell=bash disable=SC2154
# Grid Engine for front.sh: the queue all.q and the parallel environment mpi. It is quick to schedule, and to give
# up on a host.
export SGE_ROOT=$state/sge SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
programs=$state/packages/usr/lib/gridengine
shared=$state/packages/usr/share/gridengine
export PATH=$programs:$PATH
# Debian's build looks for its libraries in /usr/lib/gridengine and nowhere else.
mkdir "$state/lib"
ln -s "$programs" "$state/lib/gridengine"
mount -t overlay overlay -o "lowerdir=$state/lib:/usr/lib" /usr/lib

# with KEY VALUE...: copies a Grid Engine configuration with these values changed.
with() {
  local edits=()
  while (($# > 0)); do edits+=(-e "s|^$1 .*|$1 $2|") && shift 2; done
  sed -e '/^#/d' "${edits[@]}"
}

all_queues_up() { (($(qselect -U root | wc -l) == hosts)) && [[ -z $(qselect -qs u 2>/dev/null) ]]; }

start() {
  local common=$SGE_ROOT/default/common kind name
  mkdir -p "$common" "$SGE_ROOT"/{bin,lib,utilbin,spool/{qmaster/job_scripts,db,execd}}
  cd "$SGE_ROOT" || return
  ln -s "$shared/util" util
  for kind in bin lib utilbin; do
    for name in "$state"/packages/var/lib/gridengine/bin/*; do ln -s "$programs" "$kind/${name##*/}"; done
  done
  echo front >"$common/act_qmaster"
  with admin_user none spooling_params "$SGE_ROOT/spool/db" binary_path "$SGE_ROOT/bin" \
    qmaster_spool_dir "$SGE_ROOT/spool/qmaster" <"$shared/default-bootstrap" >"$common/bootstrap"
  with execd_spool_dir "$SGE_ROOT/spool/execd" mailer /bin/true min_uid 0 min_gid 0 login_shells none \
    load_report_time 0:0:2 max_unheard 0:0:20 reschedule_unknown 0:0:5 \
    qmaster_params ENABLE_RESCHEDULE_KILL=true <"$shared/default-configuration" >global

  spoolinit berkeleydb libspoolb "$SGE_ROOT/spool/db" init
  export LD_LIBRARY_PATH=$programs
  spooldefaults.bin configuration global
  spooldefaults.bin complexes util/resources/centry
  spooldefaults.bin usersets util/resources/usersets
  spooldefaults.bin managers root
  unset LD_LIBRARY_PATH
  sge_qmaster
  await 60 qconf -sh

  qconf -ssconf | with schedule_interval 0:0:1 schedd_job_info true >scheduler
  qconf -Msconf scheduler
  printf '%s\n' 'pe_name mpi' 'slots 9999' 'user_lists NONE' 'xuser_lists NONE' 'start_proc_args NONE' \
    'stop_proc_args NONE' "allocation_rule \$round_robin" 'control_slaves TRUE' 'job_is_first_task FALSE' \
    'urgency_slots min' 'accounting_summary FALSE' 'qsort_args NONE' >environment
  qconf -Ap environment
  for name in front "${nodes[@]}"; do qconf -as "$name"; done
  for name in "${nodes[@]}"; do qconf -ah "$name"; done
  qconf -sq | with qname all.q hostlist "${nodes[*]}" slots "$slots" pe_list mpi load_thresholds NONE \
    shell /bin/sh tmpdir "$TMPDIR" notify 0:0:20 >queue
  qconf -Aq queue

  echo sge_execd >"$state/boot"
  for name in "${nodes[@]}"; do node on "$name"; done
  await 120 all_queues_up
}
