#!/bin/bash
# The whole machine is recorded into a series of files while a CPU goes offline, then with its waits, and then onto a
# disk that fills up. Each must end with readable files and a true message.
. "$(dirname "$0")/lib.sh"
online=/sys/devices/system/cpu/cpu1/online
undo() { echo 1 >"$online"; umount small; }

busy="timeout 2 dd if=/dev/zero of=/dev/null bs=1M"
prof record -a -g --cmdline "${SAMPLING[@]}" --switch-output=1s -o perf.data -- \
    sh -c "$busy; echo 0 >$online; $busy; echo 1 >$online; $busy; true" >out 2>err || fail "record exited with $?: $(said)"
files=0 named=0
for file in perf.data.2*; do
    prof report -i "$file" --stdio -g none --no-children -s cmdline,sym >out 2>err || fail "$file cannot be read: $(said)"
    files=$((files + 1))
    if grep -qE 'dd if=/dev/zero.*\[k\] (read_zero|.*clear_user|rep_stos)' out; then named=$((named + 1)); fi
done
[ "$named" -ge 3 ] || fail "only $named of $files files name dd and its kernel code"

prof record -a -g "${SAMPLING[@]}" -o again.data -- \
    sh -c "echo 0 >$online; echo 1 >$online; sleep 3; taskset 2 $busy; true" >out 2>err || fail "record exited with $?: $(said)"
on_it=$(prof script -i again.data -C 1 -G -F comm 2>err | grep -cw dd)
[ "$on_it" -ge 50 ] || fail "dd has $on_it samples on the CPU that came back: $(said)"

sleep 1000 &
sleeper=$!
prof record -a --cmdline --off-cpu -F 99 -o waits.data -- sh -c 'sleep 1 | cat' >out 2>err || fail "--off-cpu exited with $?: $(said)"
kill $sleeper
prof report -i waits.data --stdio -g none --no-children -s cmdline,waker >out 2>err
grep -qE 'sleep 1000 +\[still waiting\]' out || fail "the thread that was already asleep is missing: $(said out)"
grep -qE ' cat +[0-9]+:sleep ' out || fail "sleep did not wake cat: $(grep ' cat ' out)"

mkdir small
mount -t tmpfs -o size=256k none small || fail "could not make a small disk"
prof record -a "${SAMPLING[@]}" --switch-output=1s -o small/perf.data -- dd if=/dev/zero of=/dev/null bs=1M >out 2>err
status=$?
{ [ $status = 1 ] && grep -q 'no space left' err; } || fail "on a full disk the status is $status: $(said)"
for file in small/*; do prof report -i "$file" --stats >out 2>err || fail "$file cannot be read: $(said)"; done
pass "$files files across a CPU going offline, waits of the whole machine, and a full disk"
