#!/bin/bash
# The kernel refuses to read an inherited group, with ECHILD, while a child's copy is half made or half gone. stat must
# still print every interval of a command that starts thousands of children, and end with that command's status.
. "$(dirname "$0")/lib.sh"
for try in 1 2 3; do
    # shellcheck disable=SC2016 # The inner shell expands it.
    prof stat -x, -o counts -I 10 -e '{task-clock,page-faults,context-switches,cpu-migrations}' -- \
        sh -c 'spawn() { for i in $(seq 2000); do /bin/true; done; }; spawn & spawn; wait' >out 2>err ||
        fail "try $try: stat exited with $?: $(said)"
    faults=$(awk -F, '$4 ~ /^page-faults/ { n += $2 } END { printf "%.0f", n }' counts)
    ((faults >= 4000 * 20)) || fail "try $try: 4000 children made $faults page faults"
done
pass "4000 children made $faults page faults"
