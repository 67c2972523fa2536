#!/bin/bash
# A task that naps 50 times must have that many stays in sched timehist, each after a wait of 10 ms or more. Threads that
# fight over one address space must show in lock contention, from a file and live, with the same number of waits by
# caller, by thread and by lock, and that number must be the one of the recording's own events.
# shellcheck disable=SC2016
. "$(dirname "$0")/lib.sh"

prof sched record -g -o sched.data ./workload nap 50 >out 2>err || fail "sched record exited with $?: $(said)"
prof sched timehist -i sched.data >out 2>err || fail "sched timehist exited with $?: $(said)"
naps=$(grep -c 'dormouse.*nanosleep' out)
waits=$(awk '$3 ~ /^dormouse/ && $4 >= 9' out | wc -l)
((naps >= 45 && naps <= 55 && waits >= 45)) || fail "sched timehist shows $naps naps and $waits long waits (want 50)"
prof sched map -i sched.data 2>err | grep -c '=> dormouse:' >out || fail "sched map does not name the task: $(said)"

prof lock record -o lock.data ./workload fight 200 >out 2>err || fail "lock record exited with $?: $(said)"
want=$(prof lock script -i lock.data 2>err | grep -cE 'contention_begin.*flags=(READ|WRITE)\)')
((want > 0)) || fail "lock record saw no wait for an rwsem: $(said)"
for rows in --stack-skip=0 -t -l; do
    prof lock contention -i lock.data -Y rwsem -x , --output table "$rows" 2>err || fail "lock contention: $(said)"
    got=$(awk -F, '!/^#/ { n += $1 } END { print n + 0 }' table)
    ((got == want)) || fail "lock contention $rows counts $got waits (want $want)"
done
prof lock contention -ab -Y rwsem -- ./workload fight 200 >out 2>&1 || fail "lock contention -ab exited with $?: $(said out)"
grep -qE 'rwsem:W +(vm_mmap_pgoff|__vm_munmap)' out || fail "lock contention -ab does not name mmap: $(said out)"
pass "$naps naps, and $want waits by caller, thread and lock"
