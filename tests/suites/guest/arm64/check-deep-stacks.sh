#!/bin/bash
# Usage: PROFILER=build-arm64/sonde check-deep-stacks.sh
# Stacks of 400 KB must be whole: by BPF on the PMU's cycles, in a thread, without unwind entries, and by --pause.
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=../../cases/lib.sh
. "$here/../../cases/lib.sh"
need aarch64-linux-gnu-gcc
compile=(aarch64-linux-gnu-gcc -O2 -fomit-frame-pointer -pthread "$here/../../../programs/changing_recursion.c")
build "${compile[@]}" -o recursion
build "${compile[@]}" -fno-asynchronous-unwind-tables -fno-unwind-tables -o undescribed
"$here/run.sh" --copy recursion --copy undescribed --copy "$PROFILER" --copy "${PROFILER%/*}/libtraceevent.so.1" \
    --out made sh -ec "
    try() { name=\$1; shift; ./sonde record -F 99 -o /tmp/perf.data \"\$@\"
        ./sonde script -i /tmp/perf.data --symbols bottom -F ip,sym >'$W/made/'\$name; }
    try main -g ./recursion 1000 1000
    try thread -g ./recursion 1000 1000 thread
    try undescribed -g ./undescribed 1000 1000
    try paused --pause ./recursion 1000 1000 thread" >out 2>err || fail "the guest's commands failed: $(said)"

seen=
for name in main thread undescribed paused; do
    read -r whole all < <(awk -v RS= '{ all++; whole += gsub(/ (left|right)\n/, "\n") == 1000 && / work\n/ && !/truncated/ }
        END { print whole + 0, all + 0 }' "made/$name")
    [ "$all" -ge 30 ] && [ $((100 * whole)) -ge $((95 * all)) ] || fail "$name: $whole of $all stacks are whole"
    seen+=" $name $whole/$all"
done
pass "whole stacks:$seen"
