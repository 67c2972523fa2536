#!/bin/bash
# trace on the machine, a CPU, a cgroup and a user; with a probe and without BPF; without privileges; and killed.
. "$(dirname "$0")/lib.sh"
build gcc -O0 -w -pthread "$CASES/../../../programs/known_calls.c" -o job
shows() { grep -qE "$1" calls || fail "$2: no '$1' in $(wc -l <calls) lines: $(said)"; }
lacks() { ! grep -qE "$1" calls || fail "$2: '$1' is shown"; }
trace() { prof trace -o calls "$@" >out 2>err; }

trace -a -e openat,renameat2,execve ./job
shows 'openat\(.*"/missing/untouched".*ENOENT' -a
shows 'renameat2\(.*"made".*"moved"' -a
shows 'execve\(filename: "/proc/self/exe"' -a
trace -e openat ./job
shows '"/missing/child"' "a child"
trace -C 1 -e openat sh -c 'taskset 1 cat /missing/first; taskset 2 cat /missing/second'
shows /missing/second -C
lacks /missing/first -C

cgroups=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/mounts)
[ -n "$cgroups" ] || { mkdir cgroups && mount -t cgroup2 none cgroups && cgroups=$PWD/cgroups; }
mkdir -p "$cgroups/traced" || fail "cannot make a cgroup"
trace -G traced -e openat sh -c "cat /missing/outside; echo 0 >$cgroups/traced/cgroup.procs; cat /missing/inside"
rmdir "$cgroups/traced"
shows /missing/inside -G
lacks /missing/outside -G

mkdir -p "$cgroups"/{one/below,two,three}
tour="for g in one/below two three; do echo 0 >$cgroups/\$g/cgroup.procs; cat /missing/\$g; done"
trace -G one,two,one/below -e openat sh -c "$tour"
mv calls live
prof trace record -G one,two -e openat -o perf.data sh -c "$tour" >out 2>err
trace -i perf.data -e openat
rmdir "$cgroups"/{one/below,one,two,three}
for file in live calls; do
    got=$(grep -oE '"/missing/[a-z/]*".*ENOENT' $file | cut -d'"' -f2 | xargs)
    [ "$got" = "/missing/one/below /missing/two" ] || fail "-G with several cgroups shows '$got' in $file: $(said)"
done
! grep -qa -e '/missing/three' perf.data || fail "-G records the paths of other cgroups"

chmod 777 .
as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
"${as_nobody[@]}" ./job until-stopped &
STARTED=$!
await ready
trace -u 65534 -e lseek --max-events 2
shows 'lseek\(fd: 23<.*/held>' -u
trace -a -e lseek,openat --filter-pids "$STARTED" sh -c 'sleep 1; cat /missing/kept'
shows /missing/kept --filter-pids
lacks "job/$STARTED" --filter-pids

cp "$PROFILER" sonde
"${as_nobody[@]}" ./sonde trace true >out 2>err && fail "an unprivileged trace succeeded"
grep -q root err || fail "no remedy for missing privileges: $(said)"

programs() { grep -c 'bpf_prog_.*_sonde_' /proc/kallsyms; }
rm calls
./sonde trace -p "$STARTED" -e openat -o calls &
tracer=$!
for _ in {1..600}; do grep -qs '"stop"' calls && break; sleep 0.1; done
[ "$(programs)" -gt 0 ] || fail "no BPF program is loaded while tracing"
kill -9 $tracer
wait $tracer 2>/dev/null
for _ in {1..100}; do [ "$(programs)" -eq 0 ] && break; sleep 0.1; done
[ "$(programs)" -eq 0 ] || fail "BPF programs outlive a killed trace"
[ -z "$(cat /sys/kernel/tracing/dynamic_events)" ] || fail "a dynamic event was left behind"
touch stop

# shellcheck disable=SC2016 # The kernel reads $retval.
echo 'r:probe/vfs_getname getname pathname=+0(+0($retval)):string' >>$KPROBES || fail "the kernel refused the probe"
./job without-bpf ./sonde trace -o calls -e openat ./job >out 2>err
shows 'openat\(.*"/missing/untouched".*ENOENT' "vfs_getname without BPF"
trace -e probe:vfs_getname,exit_group --max-stack 8 ./job deep
shows 'probe:vfs_getname\(.*pathname: "/missing/deep"' "a probe"
shows '^ +innermost ' "a probe's stack"
pass "every target is traced, and nothing is left behind"
