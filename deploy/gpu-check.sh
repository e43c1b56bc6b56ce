#!/usr/bin/env bash
# The `check` of a GPU bundle. It needs only bash and coreutils.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)

usage='Usage: check [-o FILE] [PART...]
Runs the parts, by default all, and writes one report to FILE (gpu-report.txt). Exit status 0 means that every
one of them ran and passed.
  host       whole commands on the CPU, alone and as two ranks; needs no card
  kernels    every kernel against float64, and equal bits for any memory, threads and batches
  sanitizer  small cases under compute-sanitizer: memcheck, racecheck, initcheck and synccheck
  commands   gmm and predict from files, alone and as two ranks on one card, against the CPU; and
             training with each covariance type, weights, cosine, splitting and batches
  nccl       a reduction by NCCL with one rank
  torch      the PyTorch baselines
  speed      training with resident and with streamed rows, and the copy rate
  memory     5,000 fits in one process
The last three need the card to themselves. SHAPE="ROWS COLUMNS COMPONENTS" changes what is timed.
The cases on real speech are skipped unless MIXTIDE_REFERENCE_DATA names the reference data.'

report=gpu-report.txt
all=(host kernels sanitizer commands nccl torch speed memory)
parts=()
while (($# > 0)); do
  if [[ $1 == -o && $# -gt 1 ]]; then
    report=$2 && shift
  elif [[ " ${all[*]} " == *" $1 "* ]]; then
    parts+=("$1")
  elif [[ $1 == -h || $1 == --help ]]; then
    echo "$usage" && exit 0
  else
    printf 'Unknown part %s\n%s\n' "$1" "$usage" >&2 && exit 2
  fi
  shift
done
((${#parts[@]} > 0)) || parts=("${all[@]}")
: >>"$report" || exit 2
read -r rows columns components <<<"${SHAPE:-33554432 60 2048}"
logs=$(mktemp -d) || exit 1
trap 'rm -rf "$logs"' EXIT

export PATH=$PATH:/usr/local/cuda/bin
visible=${CUDA_VISIBLE_DEVICES-0}
export CUDA_VISIBLE_DEVICES=${visible%%,*}
if [[ -z ${MIXTIDE_NCCL:-} ]] && command -v python3 >/dev/null; then
  # PyTorch's wheels bring one.
  nccl=$(python3 -c 'import nvidia.nccl as n; print(list(n.__path__)[0])' 2>/dev/null)/lib/libnccl.so.2
  [[ ! -f $nccl ]] || export MIXTIDE_NCCL=$nccl
fi

chosen() { [[ " ${parts[*]} " == *" $1 "* ]]; }

# step NAME SECONDS COMMAND...: keeps its output and its verdict. Tests of which none ran do not pass.
step() {
  local name=$1 limit=$2 start=$SECONDS verdict=passed output counts=''
  timeout --kill-after=5 "$limit" "${@:3}" >"$logs/$name.log" 2>&1
  case $? in
    0) ;;
    124 | 137) verdict='TIMED OUT' ;;
    127) verdict='NOT RUN' ;;
    *) verdict=FAILED ;;
  esac
  output=$(<"$logs/$name.log")
  [[ $verdict != passed || $output != *'PASSED  ] 0 tests'* ]] || verdict='NOT RUN'
  [[ $output =~ PASSED\ \ \]\ ([0-9]+) ]] && counts="  ${BASH_REMATCH[1]} passed"
  [[ $output =~ SKIPPED\ \]\ ([0-9]+) ]] && counts+=", ${BASH_REMATCH[1]} skipped"
  printf '%-26s %-10s %4d s%s\n' "$name" "$verdict" $((SECONDS - start)) "$counts" | tee "$logs/$name.verdict" >&2
}

# card_tests NAME FILTER [TOOL...]
card_tests() { step "$1" 140 "$here/with" "${@:3}" "$here/bin/gpu_card_tests" --gtest_filter="$2"; }

side_by_side() {
  local tool
  chosen host && card_tests host '*Commands*/cpu' &
  chosen kernels && step kernels 140 "$here/with" gpu_kernel_tests --gtest_filter='*card_*-*Covariances.*:*Weights.*' &
  chosen kernels && step kernels-forms 140 "$here/with" gpu_kernel_tests --gtest_filter='*Covariances.*card_*:*Weights.*card_*' &
  chosen kernels && card_tests kernels-passes '*CardKernels*' &
  chosen kernels && card_tests kernels-bits '*CardBits*' &
  chosen commands && card_tests commands-training '*CardTraining*' &
  chosen commands && card_tests commands '*Commands*/gpu' &
  chosen nccl && card_tests nccl 'CardNccl*' &
  for tool in memcheck racecheck initcheck synccheck; do
    chosen sanitizer && card_tests "sanitizer-$tool" '*CardKernels*Small*' compute-sanitizer --tool "$tool" --error-exitcode 9 &
    chosen sanitizer && step "sanitizer-forms-$tool" 140 "$here/with" compute-sanitizer --tool "$tool" --error-exitcode 9 \
      "$here/bin/gpu_kernel_tests" --gtest_filter='*Covariances.*Small*card_*:*Weights.Light*card_*' &
  done
  wait
}

# PyTorch compiles beside the tests, and starts timing when they close the pipe.
if chosen torch; then
  side_by_side | step torch 240 python3 "$here/share/gpu_torch.py" "$columns" "$components" --wait
else
  side_by_side
fi
chosen speed && step speed 90 "$here/with" gpu_training "$rows" "$columns" "$components"
chosen memory && MIXTIDE_CARD_IS_FREE=1 card_tests memory 'CardMemory*'

declare -A figure=()
while read -r name value; do
  [[ $name =~ ^[a-z0-9_]+$ && $value =~ ^[0-9]+$ ]] && figure[$name]=$value
done < <(cat "$logs"/{speed,torch}.log 2>/dev/null)

# quotient A B: to two decimals, or a dash if either was not measured.
quotient() { if ((${1:-0} > 0 && ${2:-0} > 0)); then printf '%d.%02d' $(($1 / $2)) $(($1 * 100 / $2 % 100)); else printf -- -; fi; }
row() { printf '%-48s %10s %10s\n' "$@"; }
millions() { row "$1" "$(quotient "${figure[${2/TASK/em}]:-}" 1000000)" "$(quotient "${figure[${2/TASK/kmeans}]:-}" 1000000)"; }

speed_table() {
  local task variant eager compiled resident copy=${figure[copy]:-0} ahead=() streamed=()
  row "Million rows/s, D=$columns, K=$components" EM k-means
  millions 'mixtide, resident' TASK_resident
  millions 'mixtide, streamed from host memory' TASK_streamed
  millions "copies alone ($(quotient "${figure[copy_bytes]:-}" 1000000000) GB/s)" copy
  for variant in {float32,tf32}_{eager,compiled}; do millions "PyTorch, ${variant/_/, }" "torch_TASK_$variant"; done
  for task in em kmeans; do
    eager=${figure[torch_${task}_float32_eager]:-0} compiled=${figure[torch_${task}_float32_compiled]:-0}
    resident=${figure[${task}_resident]:-0}
    ahead+=("$(quotient "$resident" $((eager > compiled ? eager : compiled)))")
    streamed+=("$(quotient "${figure[${task}_streamed]:-}" $((resident < copy ? resident : copy)))")
  done
  row 'resident / best float32 PyTorch' "${ahead[@]}"
  row 'streamed / lower of resident and copies' "${streamed[@]}"
}

verdicts=$(cat "$logs"/*.verdict)
result=clean
[[ $verdicts != *[[:upper:]]* ]] || result='NOT CLEAN'
{
  echo "mixtide GPU report: $result (${parts[*]}; $SECONDS s)"
  cat "$here/share/origin"
  nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader 2>/dev/null
  printf '\n%s\n\n%s\n\n' "$("$here/with" mixtide doctor 2>&1)" "$verdicts"
  while read -r line; do [[ $line != figure:* ]] || echo "${line#figure: }"; done < <(cat "$logs"/*.log)
  ((${#figure[@]} == 0)) || { echo && speed_table; }
} | tee "$report"
for log in "$logs"/*.log; do printf '\n==== %s\n%s\n' "$(basename "$log" .log)" "$(tail -n 300 "$log")"; done >>"$report"
echo "The output of each part is in $report" >&2
[[ $result == clean ]]
