#!/bin/bash
# A rare system call is made 3000 times on CPU 0 outside a cgroup and 7000 times on CPU 1 inside it:
# stat -a must split the count exactly, by CPU and by cgroup. Then a task that sleeps 100 times must
# appear in sched latency with as many switches as the kernel counted for it.
. "$(dirname "$0")/lib.sh"
group=/sys/fs/cgroup/pen$$
mkdir $group || fail "could not make a cgroup"
undo() { rmdir "$group"; }
calls="./workload getsid 0 3000; echo \$\$ >$group/cgroup.procs; ./workload getsid 1 7000"
count() { prof stat -a -x, -o counts -e syscalls:sys_enter_getsid "$@" -- sh -c "$calls" >out 2>err || fail "stat $* exited with $?: $(said)"; }

count -A
got=$(awk -F, '/getsid/ { printf "%s=%s ", $1, $2 }' counts 2>/dev/null)
[ "$got" = "CPU0=3000 CPU1=7000 " ] || fail "stat -A gives '$got' (want 3000 on CPU0 and 7000 on CPU1)"
count -G pen$$
got=$(awk -F, -v g=pen$$ '/getsid/ && index($0, g) { print $1 }' counts)
[ "$got" = 7000 ] || fail "stat -G gives '$got' (want 7000)"

prof sched record -o perf.data ./workload nap 100 >out 2>err || fail "sched record exited with $?: $(said)"
want=$(awk '$1 == "switches" { print $2 }' out)
prof sched latency -i perf.data >out 2>err
got=$(awk -F'|' '$1 ~ /dormouse/ { print $3 + 0; exit }' out)
[ -n "$got" ] || fail "sched latency does not name the task: $(said)"
# The kernel's figure includes the switches made before the recording began.
[ "$got" -ge 95 ] && [ "$got" -le $((want + 20)) ] || fail "sched latency counts $got switches (want 100 to $want)"
pass "3000 and 7000 by CPU, 7000 in the cgroup, $got switches against the kernel's $want"
