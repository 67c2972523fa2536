#!/bin/bash
# Usage: PROFILER=TOOL check-unwinding.sh
# perf records a static arm64 program in the guest, with stack copies, and TOOL unwinds them on this machine.
# The program has .eh_frame but no .eh_frame_hdr. Every sample in its leaf must lead back to main.
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=../../cases/lib.sh
. "$here/../../cases/lib.sh"
need aarch64-linux-gnu-gcc
mkdir -p root/data
build aarch64-linux-gnu-gcc -O2 -g -fomit-frame-pointer -static -o root/data/workload "$here/workload.c"
"$here/run.sh" --copy root/data/workload --out made sh -c \
    "perf record -e cycles:u -c 2000003 --call-graph dwarf,4096 ./workload && cp perf.data '$W/made'" >out 2>err ||
    fail "the guest made no recording: $(said)"
cp made/perf.data .
stacks --symfs root
whole=$(share '^grind;variable_frame;large_frame;descend;descend;descend;main;')
[ "$whole" -ge 99 ] || fail "$whole% of $TOTAL stacks are right; the commonest is $(top)"
pass "$whole% of $TOTAL stacks reach main"
