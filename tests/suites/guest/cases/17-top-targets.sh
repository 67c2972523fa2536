#!/bin/bash
# top shows the whole machine, a CPU, a cgroup or a user, and for a user without privileges that user's processes.
. "$(dirname "$0")/lib.sh"
cp /bin/dash of-root && cp /bin/dash of-nobody && cp "$PROFILER" profiler && chmod -R a+rX .
as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
mkdir -p cgroups && mount -t cgroup2 none cgroups && mkdir -p cgroups/watched
last_cpu=$(($(nproc) - 1))
taskset -c 0 ./of-root -c 'echo $$ >cgroups/watched/cgroup.procs; while :; do :; done' & STARTED=$!
taskset -c $last_cpu "${as_nobody[@]}" ./of-nobody -c 'while :; do :; done' & STARTED="$STARTED $!"
paranoid=$(sysctl -n kernel.perf_event_paranoid)
undo() { sysctl -qw kernel.perf_event_paranoid="$paranoid"; umount cgroups; }
sysctl -qw kernel.perf_event_paranoid=2

# expect WANTED UNWANTED COMMAND...: the command's rows come to have the first name, and never have the second.
# shellcheck disable=SC2094 # The keys wait for what top writes.
expect() {
    : >screen
    { for _ in {1..60}; do grep -qE "[0-9]% +$1" screen && break; sleep 1; done; echo q; } |
        "${@:3}" --stdio -d 1 -s comm "${SAMPLING[@]}" >screen 2>err || fail "${*:3} exited with $?: $(said)"
    grep -qE "[0-9]% +$1" screen || fail "${*:3} never showed $1: $(said)"
    ! grep -qE "[0-9]% +$2" screen || fail "${*:3} showed $2"
}
expect of-root nothing prof top
expect of-nobody nothing prof top -a
expect of-root of-nobody prof top -G watched
expect of-nobody of-root prof top -u 65534
[ $last_cpu -eq 0 ] || expect of-root of-nobody prof top -C 0
expect of-nobody of-root "${as_nobody[@]}" ./profiler top
grep -q 'only your own processes' err || fail "top did not say that it shows less: $(said)"
pass "top shows each target and nothing else"
