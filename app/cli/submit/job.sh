# shellcheck shell=bash disable=SC2154
# What follows the settings in every job script. `bash job.sh submit` queues it and prints the job's id;
# `bash job.sh wait` shows its log until the last follow-up has ended, and exits with the command's status.
#
# A job queues its follow-up as it ends. It cannot if the node that runs this script is lost. Slurm then starts
# the job again. Grid Engine's reruns of parallel jobs get stuck, so there a held standby job takes over.
#
# The jobs keep one record, a line for each event: "queued ID", "started ID", "standby ID OTHER", "released ID"
# (its standby is not needed), "followed ID NEXT", "ended STATUS".
set -u -o pipefail
home=$directory/$folder
record=$home/record

say() { echo "mixtide: $*" >&2; }
note() { echo "$*" >>"$record"; }

# For each scheduler:
#   enqueue SECONDS   queues the script on standard input, to start no sooner than that, and prints the id
#   state ID          prints running, waiting, ending, broken or gone; fails if the scheduler does not answer
#   delete ID
#   this_job          prints the id of the job that it is called in
#   place_ranks       sets `ranks`, and anything else that mpirun needs to start them

sge_enqueue() {
  local later=()
  (($1 == 0)) || later=(-a "$(date -d "+$1 seconds" +%Y%m%d%H%M.%S)")
  qsub -terse "${later[@]}" "${request[@]}" "${@:2}" | tail -n 1
}

sge_state() {
  local letters
  letters=$(qstat -u "$(id -un)" | awk -v id="$1" '$1 == id { print $5 }') || return
  case $letters in
    '') echo gone ;;
    *d*) echo ending ;;
    *E*) echo broken ;;
    *q*) echo waiting ;;
    *) echo running ;;
  esac
}

sge_delete() { qdel "$1" >/dev/null; }

sge_this_job() { echo "${JOB_ID:-}"; }

# mpirun starts a rank for each slot in PE_HOSTFILE, so it gets a copy that counts whole ranks.
sge_place_ranks() {
  ranks=1
  [[ -n ${PE_HOSTFILE:-} ]] || return 0
  local hosts=$home/hosts
  awk -v each="$threads" '
    !($1 in slots) { order[++hosts] = $1; queue[$1] = $3 }
    { slots[$1] += $2 }
    END {
      for (i = 1; i <= hosts; ++i) {
        host = order[i]
        if (slots[host] >= each) print host, int(slots[host] / each), queue[host], "UNDEFINED"
      }
    }' "$PE_HOSTFILE" >"$hosts"
  ranks=$(awk '{ sum += $2 } END { print sum + 0 }' "$hosts")
  launcher=(env "PE_HOSTFILE=$hosts" "${launcher[@]}")
  ((ranks * threads == NSLOTS)) ||
    say "warning: only $((ranks * threads)) of $NSLOTS slots are used, since a rank takes $threads on one host." \
      "Choose a parallel environment whose allocation_rule is a multiple of that, or lower --threads."
}

slurm_enqueue() {
  # What describes the current job would pass for a request of the next one.
  local name
  for name in "${!SLURM_@}"; do [[ $name == SLURM_CONF* ]] || unset "$name"; done
  sbatch --parsable --begin="now+$1" "${request[@]}" | cut -d ';' -f 1
}

slurm_state() {
  local word
  word=$(squeue --noheader --all --user="$(id -u)" --format='%i %T' | awk -v id="$1" '$1 == id { print $2 }') || return
  case $word in
    '') echo gone ;;
    RUNNING) echo running ;;
    COMPLETING) echo ending ;;
    *) echo waiting ;;
  esac
}

slurm_delete() { scancel "$1"; }

slurm_this_job() { echo "${SLURM_JOB_ID:-}"; }

slurm_place_ranks() {
  ranks=${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES}
  [[ -n ${SLURM_NTASKS:-} ]] || launcher+=(--map-by ppr:1:node)
}

# A scheduler that is busy or restarting gets about five minutes.
patiently() {
  local pause
  for pause in 1 5 15 40 80 160; do
    "$@" && return
    sleep "$pause"
  done
  "$@"
}

enqueue() { (cd "$submit_from" && unset OLDPWD && "${scheduler}_enqueue" "$@" <"$home/job.sh"); }
state() { patiently "${scheduler}_state" "$1"; }
standby_of() { awk -v id="$1" '$2 == id && /^(standby|released) / { other = $3 } END { print other }' "$record"; }

# The state of a job or, once that is gone, of its standby.
state_with_standby() {
  local now other
  now=$(state "$1") || return
  other=$(standby_of "$1")
  if [[ $now == gone && -n $other ]]; then state "$other"; else echo "$now"; fi
}

latest_job() { awk '$1 == "queued" || $1 == "followed" { id = $NF } END { print id }' "$record"; }
final_status() { awk '$1 == "ended" { status = $2 } END { print status }' "$record"; }

end() {
  say "${*:2}"
  note ended "$1"
  exit "$1"
}

submit() {
  local id
  if [[ -s $record ]]; then
    id=$(latest_job)
    [[ $(state_with_standby "$id") == gone ]] || { say "error: job $id from this script is still queued." && exit 1; }
    # The checkpoint is now this script's own.
    : >"$home/resubmitted"
  fi
  mkdir -p "$home" || exit 1
  [[ $0 -ef $home/job.sh ]] || cp -- "$0" "$home/job.sh" || exit 1
  : >"$record" && : >>"$home/log" || exit 1
  if ! id=$(enqueue 0); then
    say "error: the scheduler refused the job. It asked for: ${request[*]}"
    [[ -s $home/log ]] || rm -r -- "$home"
    exit 1
  fi
  note queued "$id"
  say "queued job $id; its log is $folder/log"
  echo "$id"
}

follow() {
  local id status now pause shown=0
  show_log() {
    local size
    size=$(wc -c <"$home/log")
    head -c "$size" "$home/log" | tail -c "+$((shown + 1))" >&2
    shown=$size
  }
  trap 'say "no longer waiting; job $(latest_job) goes on." && exit 75' INT TERM HUP
  while :; do
    id=$(latest_job)
    now=$(state_with_standby "$id") || { say "error: the scheduler does not answer; job $id may still be there." && exit 1; }
    status=$(final_status)
    show_log
    if [[ -n $status ]]; then
      ((status != 0)) || cat "$home/output"
      exit "$status"
    elif [[ $now == broken ]]; then
      say "error: the scheduler could not start job $id, and keeps it. 'qstat -j $id' says why; 'qdel $id' removes it."
      exit 1
    elif [[ $now == gone && $(latest_job) == "$id" ]]; then
      say "job $id was deleted or killed. 'bash $folder/job.sh submit' queues it again."
      exit 75
    fi
    # From half a second up to half a minute, which spares the scheduler.
    pause=$((SECONDS * 10 / 30))
    pause=$((pause < 5 ? 5 : pause > 300 ? 300 : pause))
    sleep "$((pause / 10)).$((pause % 10))" &
    wait $!
  done
}

queue_standby() {
  local other
  # Grid Engine warns of a qdel with SIGUSR2, and may kill this script soon after.
  trap release_standby USR2 EXIT
  if other=$(enqueue 0 -hold_jid "$id" -v "MIXTIDE_STANDS_BY_FOR=$id"); then
    note standby "$id" "$other"
  else
    say "warning: this node may not submit jobs, so there will be no follow-up."
  fi
}

# A standby that outlives this finds the note, and exits.
release_standby() {
  local other
  other=$(standby_of "$id")
  note released "$id"
  [[ -z $other ]] || sge_delete "$other"
}

# Runs the command. Sets `launched` to mpirun's status, and `agreed` to the one that all ranks agreed on, if they did.
launch() {
  local verdict=$folder/status-$1 child logged
  logged=$(wc -c <"$home/log")
  local arguments=("${command[@]}")
  if (($1 == 1)) && [[ ! -e $home/resubmitted ]]; then arguments=("${command[0]}" "${first_only[@]}" "${command[@]:1}"); fi
  # Made beforehand, because NFS remembers for a while that a file was missing.
  : >"$directory/$verdict"
  # Schedulers pass the working directory and the environment through text files that not every name survives.
  cd / && unset OLDPWD
  MIXTIDE_STATUS_FILE=$verdict "${launcher[@]}" -np "$ranks" --wdir "$directory" \
    "$program" "${arguments[@]}" >"$home/output" </dev/null &
  child=$!
  # Grid Engine signals all processes of a job; Slurm's warning reaches this script alone.
  if [[ $scheduler == slurm ]]; then trap 'kill -USR1 "$child"; deadline=$((SECONDS + 90))' USR1; fi
  while kill -0 "$child" 2>/dev/null; do
    # mpirun goes on waiting for a lost node after the ranks have ended or given up.
    if [[ -s $directory/$verdict ]] || grep -qa 'mixtide: stalled: ' <(tail -c "+$((logged + 1))" "$home/log"); then
      ((deadline != 0 && deadline <= SECONDS + 15)) || deadline=$((SECONDS + 15))
    fi
    if ((deadline > 0 && SECONDS >= deadline)); then
      say "mpirun has not ended in time; ending it."
      deadline=-1
      # In this state SIGTERM makes it dump core. The scheduler ends whatever is left of the job.
      kill -KILL "$child"
    fi
    sleep 0.5
  done
  wait "$child"
  launched=$?
  agreed=$(cat "$directory/$verdict")
  rm -f "$directory/$verdict"
}

# Only the scheduler can tell a user's qdel or scancel from a limit. A job that it requeues is not running either.
# $1 is a follow-up that was queued in the meantime.
leave_if_deleted() {
  [[ $(state "$id") != running ]] || return 0
  [[ -z ${1:-} ]] || "${scheduler}_delete" "$1"
  say "the scheduler is ending job $id, which therefore queues no follow-up."
  exit 75
}

run() {
  local attempt delay=0 next lost=${MIXTIDE_STANDS_BY_FOR:-}
  unset MIXTIDE_STANDS_BY_FOR
  id=$("${scheduler}_this_job")
  [[ -n $id && -e $record ]] || { say "error: run 'bash $0 submit' to queue this script." && exit 2; }
  exec >>"$home/log" 2>&1
  # Left to their defaults, these would end the script while the ranks are saving.
  trap : USR1 USR2 TERM

  # The scheduler may start a job again that had already handed over when its node was lost.
  if grep -qE "^(followed $id |ended )" "$record"; then exit 0; fi
  if [[ -n $lost ]]; then
    if grep -qE "^(released $lost$|followed $lost )" "$record"; then exit 0; fi
    say "job $lost was lost; its standby takes over."
    note followed "$lost" "$id"
  fi
  note started "$id"
  attempt=$(grep -c '^started ' "$record")
  local used_up="No follow-ups are left; 'bash $folder/job.sh submit' goes on."
  ((attempt <= follow_ups + 1)) || end 75 "job $id was interrupted. $used_up"

  "${scheduler}_place_ranks"
  ((ranks > 0)) || end 1 "error: no host has the $threads slots that a rank needs."
  say "job $id, run $attempt of at most $((follow_ups + 1)): $ranks rank(s) of $threads thread(s), from $HOSTNAME at $(date)"
  if [[ $scheduler == sge ]] && ((attempt <= follow_ups)); then queue_standby; fi
  launch "$attempt"

  case $agreed in
    0) end 0 "job $id is done." ;;
    75) ((resumes)) || end 75 "job $id was stopped. It keeps no checkpoint, so a follow-up would get no further." ;;
    '')
      ((launched != 126 && launched != 127)) || end 1 "error: job $id could not start the program."
      say "job $id lost a rank or a node (mpirun's status is $launched)."
      delay=$retry_delay
      ;;
    *) end "$agreed" "job $id failed, and has no follow-up." ;;
  esac
  leave_if_deleted
  ((attempt <= follow_ups)) || end 75 "job $id did not finish. $used_up"
  next=$(enqueue "$delay") || next=
  leave_if_deleted "$next"
  if [[ -z $next ]]; then
    end 75 "the follow-up was refused; compute nodes must be allowed to submit. 'bash $folder/job.sh submit' goes on."
  fi
  note followed "$id" "$next"
  say "job $next follows$( ((delay == 0)) || echo ", in $delay s at the earliest")."
  exit 75
}

case ${1:-} in
  submit) submit ;;
  wait) follow ;;
  submit-and-wait) submit >/dev/null && follow ;;
  *) run ;;
esac
