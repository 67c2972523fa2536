#!/bin/bash
# A guest within the guest writes to a port 101 times, and is resumed after all but the last. kvm stat must count those
# 100 exits, from a recording and live.
. "$(dirname "$0")/lib.sh"

modprobe kvm_amd 2>err || skip "KVM does not load: $(said)"
build gcc -O0 "$CASES/virtual_machine.c" -o virtual_machine
./virtual_machine 1 || skip "KVM cannot run a guest here"
exits() { awk -v row="$1" '$1 ~ row { n += $2 } END { print n + 0 }' out; }

prof kvm stat record ./virtual_machine 101 >out 2>err || fail "kvm stat record exited with $?: $(said)"
prof kvm stat report >out 2>err || fail "kvm stat report exited with $?: $(said)"
(($(exits '^io$') == 100)) || fail "kvm stat report does not count 100 exits: $(cat out)"
prof kvm stat report --event ioport >out 2>err || fail "kvm stat report --event exited with $?: $(said)"
(($(exits '^0x3f8:POUT$') == 100)) || fail "kvm stat report does not count 100 writes: $(cat out)"
prof kvm stat live --event ioport ./virtual_machine 101 >out 2>err || fail "kvm stat live exited with $?: $(said)"
(($(exits '^0x3f8:POUT$') == 100)) || fail "kvm stat live does not count 100 writes: $(cat out)"
pass "100 exits, recorded and live"
