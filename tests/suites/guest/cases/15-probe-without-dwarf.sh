#!/bin/bash
# Without a vmlinux, symbols must place probes in the kernel and in a module, and BTF must supply their parameters.
# An add that the kernel refuses must give its reason and leave nothing behind.
. "$(dirname "$0")/lib.sh"
modprobe fuse || skip "cannot load a module"
# shellcheck disable=SC2016 # $retval is for the probe.
prof probe -a 'opening=do_filp_open dfd path=pathname->name:string' -a 'opened=do_filp_open%return $retval' \
    -a 'fuse_dev_release file->f_flags' >out 2>err || fail "probe exited with $?: $(said)"
grep -q 'fuse:fuse_dev_release' $KPROBES || fail "the module's probe is missing: $(said)"

path=$W/ledger-$RANDOM
touch "$path"
SAMPLING=(-e 'probe:*')
record ./workload open "$path" /dev/fuse
prof script -i perf.data >out 2>err
grep -qF "dfd=-100 path=\"$path\"" out || fail "script does not show the path: $(said out)$(said)"
grep -q 'probe:opened' out || fail "the return probe was not hit: $(said out)"
prof probe -l >out 2>err
grep -q 'on fuse_dev_release in fuse with f_flags' out || fail "probe -l does not list the module's probe: $(said out)$(said)"

before=$(<$KPROBES)
prof probe -a vfs_write -a 'vfs_read %nosuch' >out 2>err && fail "a bad register was taken"
grep -qi 'register' err || fail "the kernel's reason is missing: $(said)"
[ "$(<$KPROBES)" = "$before" ] || fail "the failed add left a probe behind"
prof probe -d 'open*' -d fuse_dev_release >out 2>err || fail "probe -d exited with $?: $(said)"
[ -z "$(<$KPROBES)" ] || fail "probes are left after probe -d"
pass "added in the kernel and a module, hit, listed, refused and removed"
