#!/bin/bash
# On a locked-up machine, doctor must change nothing, and the commands that it gives an ordinary user must work.
. "$(dirname "$0")/lib.sh"
"$PROFILER" doctor >/dev/null 2>&1 || skip "this is a case for sonde alone"
cp "$PROFILER" sonde
chmod 777 .
as_user() { setpriv --reuid 65534 --regid 65534 --clear-groups ./sonde "$@"; }
settings() { sysctl kernel.perf_event_paranoid kernel.kptr_restrict | tr -d ' '; }
mapfile -t before < <(settings)
undo() { sysctl -w "${before[@]}"; mount -o remount,mode=700,gid=0 /sys/kernel/tracing; }
sysctl -qw kernel.perf_event_paranoid=3 kernel.kptr_restrict=1
locked=$(settings)

as_user kallsyms vfs_read >out 2>err && fail "kallsyms succeeded with hidden addresses: $(said out)"
grep -q kptr_restrict err || fail "kallsyms does not explain hidden addresses: $(said)"
for topic in 'Your programs' 'Kernel code' 'Kernel addresses' 'Whole machine' tracefs 'Tracepoint fields'; do
    as_user doctor >out 2>err || fail "doctor exited with $?: $(said)"
    [ "$topic" != 'Your programs' ] || [ "$(settings)" = "$locked" ] || fail "doctor changed a setting"
    fix=$(grep -A 1 -E "^no +$topic " out | sed -n 's/^ *fix: sudo //p')
    [ -n "$fix" ] || fail "no fix is offered for: $(grep "$topic" out)"
    sh -c "$fix" >/dev/null || fail "'$fix' failed"
    as_user doctor | grep -qE "^ok +$topic " || fail "'$fix' did not mend $topic"
done
as_user record -e sched:sched_switch -a -o user.data true >out 2>err || fail "record still fails: $(said)"
as_user test >out 2>err || fail "test fails for an ordinary user: $(grep -A 1 FAILED out | xargs)"
pass "six fixes worked, after which an ordinary user has $(grep -c ': Ok' out) checks Ok"
