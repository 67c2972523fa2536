#!/bin/bash
# Usage: PROFILER=build-arm64/sonde check-counters.sh
# On the guest's PMU, stat must count the cycles and instructions that perf counts, and record -g must give true stacks
# for a program without frame pointers.
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=../../cases/lib.sh
. "$here/../../cases/lib.sh"
need aarch64-linux-gnu-gcc
build aarch64-linux-gnu-gcc -O2 -g -fomit-frame-pointer -o workload "$here/workload.c"
"$here/run.sh" --copy workload --copy "$PROFILER" \
    --copy "${PROFILER%/*}/libtraceevent.so.1" --out made sh -ec "
    ./sonde stat -x, -o '$W/made/ours' -e cycles:u,instructions:u ./workload
    perf stat -x, -o '$W/made/perfs' -e cycles:u,instructions:u ./workload
    ./sonde record -e cycles -F 199 -g -o /tmp/perf.data ./workload
    ./sonde script -i /tmp/perf.data -F ip,sym >'$W/made/stacks'" >out 2>err || fail "the guest's commands failed: $(said)"

for event in cycles instructions; do
    read -r ours perfs < <(awk -F, -v event="$event" '$3 ~ event { printf "%s ", $1 }' made/ours made/perfs)
    awk -v a="$ours" -v b="$perfs" 'BEGIN { exit !(b > 1e6 && a > 0.99 * b && a < 1.01 * b) }' ||
        fail "$event: $ours, against perf's $perfs"
done
read -r whole all < <(awk -v RS= '/ grind\n/ { all++; gsub(/[ \t]*[0-9a-f]+ /, ""); gsub(/\n/, ";")
    whole += /grind;variable_frame;large_frame;descend;descend;descend;main;.*_start$/ }
    END { print whole + 0, all + 0 }' made/stacks)
[ "$all" -ge 50 ] && [ $((100 * whole)) -ge $((99 * all)) ] || fail "$whole of $all stacks are right"
pass "$ours instructions against perf's $perfs; $whole of $all stacks reach the entry point"
