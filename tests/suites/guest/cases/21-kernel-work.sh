#!/bin/bash
# ftrace must count a task's 50 naps, and leave the tracer as it was. kmem, kwork, timechart and sched stats must record
# the machine, and find in it what the workload has caused.
# shellcheck disable=SC2016
. "$(dirname "$0")/lib.sh"

tracer() { cat /sys/kernel/tracing/{current_tracer,set_ftrace_filter,set_ftrace_pid,max_graph_depth}; }
before=$(tracer)
prof ftrace profile -T do_nanosleep -- ./workload nap 50 >out 2>err || fail "ftrace profile exited with $?: $(said)"
awk '$5 == "do_nanosleep" && $4 == 50 && $2 >= 10000 { ok = 1 } END { exit !ok }' out || fail "ftrace profile: $(said out)"
prof ftrace latency -T do_nanosleep ./workload nap 5 >out 2>err || fail "ftrace latency exited with $?: $(said)"
grep -qE 'count: +5$' out || fail "ftrace latency does not count 5 naps: $(said out)"
prof ftrace latency -e syscalls:sys_enter_clock_nanosleep,syscalls:sys_exit_clock_nanosleep ./workload nap 5 >out 2>err ||
  fail "ftrace latency -e exited with $?: $(said)"
grep -qE 'count: +5$' out || fail "ftrace latency -e does not count 5 naps: $(said out)"
prof ftrace -t function -T do_nanosleep ./workload nap 5 >out 2>err || fail "ftrace exited with $?: $(said)"
(($(grep -c 'do_nanosleep <-' out) == 5)) || fail "ftrace does not show 5 naps: $(said out)"
[[ $(tracer) == "$before" ]] || fail "ftrace has left the tracer changed: $(tracer)"

prof kmem --slab --page record -o kmem.data ./workload fight 20 >out 2>err || fail "kmem record exited with $?: $(said)"
prof kmem stat -i kmem.data --slab --page --caller >out 2>err || fail "kmem stat exited with $?: $(said)"
grep -q ' vm_area_alloc+' out || fail "kmem stat does not name vm_area_alloc: $(said out)"

prof kwork record -o kwork.data ./workload nap 50 >out 2>err || fail "kwork record exited with $?: $(said)"
want=$(prof script -i kwork.data 2>err | grep -c 'softirq_exit:.*SCHED')
got=$(prof kwork report -i kwork.data -n SCHED 2>err | awk -F '|' '/SCHED/ { n += $4 } END { print n + 0 }')
((want > 0 && got <= want && got >= want - 2)) || fail "kwork report counts $got softirqs (want $want)"

prof timechart record -o chart.data ./workload nap 50 >out 2>err || fail "timechart record exited with $?: $(said)"
prof timechart -i chart.data -p dormouse 2>err || fail "timechart exited with $?: $(said)"
grep -q '>dormouse (' output.svg || fail "timechart has no row for the task"

prof sched stats ./workload nap 50 >out 2>err || fail "sched stats exited with $?: $(said)"
awk '$1 == "ttwu_count" { exit $3 < 25 }' out || fail "sched stats shows too few wakeups: $(said out)"
(($(sysctl -n kernel.sched_schedstats) == 0)) || fail "sched stats has left the counters on"
pass "50 naps by ftrace, and $want softirqs by kwork"
