#!/bin/bash
# Stacks of 400 KB are whole: by BPF in a system-wide recording, also under the kernel's return probes, and by --pause
# for a user without privileges.
. "$(dirname "$0")/lib.sh"
build gcc -O2 -pthread "$CASES/../../../programs/changing_recursion.c" -o recursion
cp "$PROFILER" profiler && chmod -R a+rwX .
SAMPLING=(-e cpu-clock -F 49)
seen=
expect_whole() {
    stacks --comms recursion --symbols bottom
    got=$(share '^bottom;((left|right);){1000}start[0-3];work;')
    [ "$got" -ge 95 ] || fail "$1: $got% of stacks are whole; the commonest is $(top)"
    seen+=" $1 $got%"
}
record -a -g ./recursion 1000 3000 thread
expect_whole BPF

use_uprobes
for n in 0 1 2 3; do
    prof probe -q --uretprobe -x ./recursion -a "$GROUP:out$n=start$n%return" 2>err || fail "probe: $(said)"
done
record -g -e "$GROUP:*" ./recursion 1000 3000
expect_whole probed

paranoid=$(sysctl -n kernel.perf_event_paranoid)
sysctl -qw kernel.perf_event_paranoid=2
rm perf.data
setpriv --reuid 65534 --regid 65534 --clear-groups ./profiler record --pause -F 49 -o perf.data ./recursion 1000 3000 \
    thread >out 2>err || fail "record --pause exited with $?: $(said)"
sysctl -qw kernel.perf_event_paranoid="$paranoid"
chown 0 perf.data
expect_whole paused
pass "whole stacks:$seen"
