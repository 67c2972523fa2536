#!/bin/bash
# With no vmlinux at hand, annotate must read a hot kernel function from /proc/kcore. Its listing must
# have the instructions that objdump finds there, and the right share on the most sampled one.
. "$(dirname "$0")/lib.sh"
need objdump
record ./workload random 1500
report
name=$(top)
read -r start end < <(grep -A 1 -m 1 -E " [tT] $name$" /proc/kallsyms | cut -d' ' -f1 | xargs)
[ -n "${end:-}" ] || fail "the hottest function, $name, is not in /proc/kallsyms"
objdump -d --no-show-raw-insn --start-address="0x$start" --stop-address="0x$end" /proc/kcore |
    awk '$1 ~ /^ffff[0-9a-f]+:$/ { print $1, $2 }' | tr -d : >truth

prof script -i perf.data -F ip,sym >out 2>err
read -r hot want < <(awk -v s="$name" '$2 == s { all++; if (++n[$1] > n[hot]) hot = $1 }
    END { print hot, all ? int(100 * n[hot] / all) : 0 }' out)
[ -n "${want:-}" ] || fail "script shows no samples in $name: $(said)"

# The listing as "address mnemonic percent"; an address may be given as an offset into the function.
prof annotate -i perf.data --stdio -s "$name" >out 2>err
sed -nE 's/^ *([0-9]+\.[0-9]+)%?[ :]+([0-9a-f]+):\s+([a-z0-9]+).*/\2 \3 \1/p' out | while read -r at rest; do
    [ ${#at} -eq 16 ] || printf -v at %x $((0x$start + 0x$at))
    echo "$at $rest"
done >listing
# Disassemblers differ on size suffixes, so only the start of each mnemonic is compared.
read -r same all < <(awk 'FILENAME == "listing" { op[$1] = substr($2, 1, 2); next }
    $2 !~ /^(int3|nop|cs|data16|xchg)/ { all++; same += op[$1] == substr($2, 1, 2) } END { print same + 0, all + 0 }' listing truth)
[ "$all" -ge 10 ] && [ "$same" -eq "$all" ] || fail "$name: $same of $all instructions listed: $(said)"
got=$(awk -v at="$hot" '$1 "" == at { n = $3 } END { print int(n) }' listing)
[ $((got - want)) -le 1 ] && [ $((want - got)) -le 1 ] || fail "$name: $hot gets $got% (want $want)"
pass "$name: all $all instructions listed, $got% on the hottest"
