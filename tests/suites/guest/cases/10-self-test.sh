#!/bin/bash
# The self-test must pass, and skip only what needs hardware counters. It must leave no probe or file behind, also when
# it is interrupted while it has a probe, and must not touch a vfs_getname probe of the user's.
. "$(dirname "$0")/lib.sh"
"$PROFILER" doctor >/dev/null 2>&1 || skip "this is a case for sonde alone"
mkdir scratch
export TMPDIR=$W/scratch
left() { cat $KPROBES "${KPROBES/kprobe/uprobe}"; ls scratch; }

timeout -k 5 500 "$PROFILER" test >out 2>err || fail "test exited with $?: $(grep -A 1 FAILED out | xargs)"
! grep Skip out | grep -v 'no hardware counters' >err || fail "skipped: $(said)"
[ -z "$(left)" ] || fail "it left behind: $(left | xargs)"

echo 'p:probe/vfs_getname getname_flags' >>$KPROBES
before=$(left)
"$PROFILER" test -r 50 'in script' >interrupted 2>&1 & STARTED=$!
for _ in {1..2000}; do grep -q selftest $KPROBES && break; sleep 0.1; done
kill -INT $STARTED
wait $STARTED
status=$? STARTED=
[ $status -eq 130 ] || fail "an interrupted test exited with $status: $(said interrupted)"
[ "$(left)" = "$before" ] || fail "an interrupted test left: $(left | xargs)"
pass "$(grep -c ': Ok' out) checks Ok, $(grep -c Skip out) need counters, and nothing is left behind"
