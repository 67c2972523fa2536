#!/usr/bin/env bash
# Usage: make-seeds.sh FOLDER
# Makes a few sound inputs for each fuzz target, with the `sonde` in PATH.
set -euo pipefail
programs=$(realpath "$(dirname "$0")/../programs")
mkdir -p "$1"/{recording,archive,unwind,binary,jit,events,config,folded,probes,runtime,heap,page,kernel_text,traces,index}
cd "$1"

cc -O2 -g "$programs/recorded_job.c" -o job
record() { sonde record -q -F 300 "$@" ./job 20; }
record -o plain.data
record -o stacks.data -z -g --switch-events
record -o - -e '{cpu-clock,page-faults}:S' -d -I --call-graph dwarf,512 >pipe.data
record -o script.data -g -- /usr/bin/python3 "$programs/runtimes/alternate.py" 0.1 -1 >/dev/null
record -o heap.data --heap=100
record -o tracepoint.data -e sched:sched_process_exec || echo "Tracepoints need root, so no seed has one." >&2
while read -r file; do
  for command in {0..17}; do
    { cat "$file"; printf '%b' "\\x$(printf %x "$command")"; } >"recording/$(basename "$file")-$command"
  done
done < <(find . ${SONDE_FUZZ_SEEDS:+"$SONDE_FUZZ_SEEDS"} -maxdepth 1 -name '*.data' -size -64k)

mkdir -p packed/root/.debug/usr/bin/x/0123456789abcdef0123
cp plain.data packed/perf.data
echo x >packed/root/.debug/usr/bin/x/0123456789abcdef0123/elf
tar -C packed -b 1 -cf archive/perfs.tar .
echo 'sonde archive 1' >packed/sonde-archive
tar -C packed -b 1 -cf archive/ours.tar .
for packer in gzip xz zstd; do $packer <pipe.data >"archive/$packer"; done

word() { printf '%08x' "$1" | sed -E 's/(..)(..)(..)(..)/\\x\4\\x\3\\x\2\\x\1/'; }
address() { objdump -h job | awk -v name="$1" '$2 == name { print "0x" $4 }'; }
for pair in .eh_frame:02 .eh_frame:43 .eh_frame:08 .text:40 .text:41 .text:60; do
  objcopy -O binary -j "${pair%:*}" job section
  text=$(word "$(address .text)")
  { printf '%b' "\\x${pair#*:}$(word "$(address .eh_frame)")$text$text"; cat section; } >"unwind/x$pair"
done
printf '%b' "\\x10$(word 0)$(word 0)$(word 0)$(word 0xfffffff1)\\0\\0\\1\\10$(word 2)$(word 0)" >unwind/go

echo 'static inline int twice(int x) { return x * x; } int f(int x) { return twice(x) + 1; }' >small.c
clang -O2 -g -gsplit-dwarf -c small.c
clang -shared -nostdlib -Wl,-z,noseparate-code small.o -o binary/split
llvm-dwp-19 small.dwo -o small.dwp
for name in cu_index info.dwo abbrev.dwo str.dwo str_offsets.dwo; do
  llvm-objcopy-19 --dump-section ".debug_$name=section" small.dwp
  llvm-objcopy-19 --add-section ".debug_$name=section" binary/split
done
llvm-objcopy-19 --strip-sections binary/split binary/sectionless
tail -c +14 unwind/go >binary/go
# shellcheck disable=SC2016 # The dollar signs are part of the names.
for name in _D4shop4fillFiZv 'camlShop__$3e$3e_12' __shop_MOD_fill _i_Shop__fill_ 'SHOP_$$_FILL$LONGINT' Shop_zdwfill_info; do
  printf %s "$name" >"binary/$name"
done

cc -O2 "$programs/dumping_runtime.c" -o dumping
./dumping jit
printf '1000 20 one\n0x1010 0x40 two words\n' >jit/map
printf 'ffffffff81000000 T _text\nffffffffc0000000 t f\t[mod]\n' >jit/kallsyms

for choice in {0..7}; do { printf '%b' "\\x0$choice"; head -c 4096 job; } >"runtime/$choice"; done
{ printf '%b' "$(word 40)$(word 440)$(word 3)$(word 40)"; head -c 32 job; printf '%b' "$(word 4)$(word 400)"; head -c 392 job; } >heap/lane

number=0
for text in 'cycles:ppu,r1a8,L1-dcache-load-misses' 'name{cpu_core/event=0x3c,umask=1,name=x/,instructions}:S' \
  'mem:0x1000/8:rw,sched:sched_*' 'cpu_atom/mem-loads,ldlat=30/P' 'max(a / b, 2e3) if #smt_on else d_ratio(self, cpu@x\=1@)'; do
  number=$((number + 1))
  printf %s "$text" >"events/$number"
done
printf '# x\n[a]\n\tb = "c\\n" ; d\n[e "f"]\ng=1\n' >config/rc
printf '# x\na;b_[k] 1 2\r\na;[waiting] 3 0.5\n' >folded/stacks
printf 'version 15\ntimestamp 1\ncpu0 0 0 8 4 2 2 82 32 27\ndomain0 3%s\n' "$(printf ' 1%.0s' {1..36})" >kernel_text/schedstat
printf ' 1) + 12.345 us   |  } /* kfree */\nCPU:1 [LOST 52 EVENTS]\n' >kernel_text/calls
printf '\10\0\0\0\0\0\0\0%.0s' {1..12} >index/words
for request in profile weights tracks code; do
  printf '%s\n' $request version=1 from=0 to=300 width=8 measure=0 lit=1 'tracks=0;0' frames=1 threads=0 copy=0 >page/$request
done
# shellcheck disable=SC2016 # $retval is for the probe.
for text in 'group:name=f@a.c:3 x=p->a.b[2]:u32 $retval %di +8(%sp):string' 'a::B<int>::f(long)%return' 'a.c;x=*' \
  '%sdt_lib:mark' 'f:1+2' 'a* & !(b? | [c-d])'; do
  number=$((number + 1))
  printf %s "$text" >"probes/$number"
done
printf 'i100usg16l4s2' >traces/choice
printf '\xb0\x10\0\0\0\0\0\0\x80\x49\0\x52\x0c\0\x98\x04\0\x01' >traces/spe
