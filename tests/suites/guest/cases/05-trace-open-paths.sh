#!/bin/bash
# A program opens a file that exists and one that does not. trace must show each path with its result.
# A vfs_getname probe is in place, for tools that have no other way to read the paths.
. "$(dirname "$0")/lib.sh"
# shellcheck disable=SC2016 # $retval is the kernel's.
echo 'r:probe/vfs_getname getname pathname=+0(+0($retval)):string' >>$KPROBES || fail "the kernel refused the probe"
present=/tmp/present-$RANDOM missing=/tmp/missing-$RANDOM
touch $present
prof trace -e openat -o calls ./workload open $present $missing >out 2>err || fail "trace exited with $?: $(said)"
fd=$(awk '$1 == "opened" { print $2; exit }' out)
[ -n "$fd" ] && [ -s calls ] || fail "nothing was traced: $(said)"
last=$(grep openat calls | tail -n 2 | tr -s '\n ' ' ' | cut -c1-220)
grep -qE "openat\(.*$present.*= $fd\b" calls || fail "no openat of $present returning $fd in:$last"
grep -qE "openat\(.*$missing.*= -1 .*(ENOENT|No such file)" calls || fail "no openat of $missing failing with ENOENT in:$last"
! grep -qE '\b(mmap|execve|close|write)\(' calls || fail "calls other than openat are shown"
pass "both paths shown, with descriptor $fd and ENOENT"
