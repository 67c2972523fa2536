#!/bin/bash
# A slip of the shell's completion names the recording as the output too. However the input is given, by its name, a link
# or standard input, the recording must come through unchanged, or as a recording with the same samples.
. "$(dirname "$0")/lib.sh"
need gcc
cat > main.c <<'END'
#include "burn.h"
int main(void) { BURN(200); return 0; }
END
build gcc -O2 main.c -o job
record -g ./job
mv perf.data kept.data
samples() { prof script -i "$1" -G -F time 2>/dev/null | wc -l; }
want=$(samples kept.data) lost=
((want >= 50)) || fail "the recording has $want samples"
while read -r -a words; do
    rm -f x.data link.data
    cp kept.data x.data
    ln x.data link.data
    prof "${words[@]}" <x.data >out 2>err
    cmp -s kept.data x.data || (($(samples x.data) == want)) || lost+="; ${words[*]}"
done <<'END'
lock contention -i x.data --output x.data
export --format folded -i - -o x.data
export --format folded -i x.data -o link.data
flame --format html -i - -o x.data
flame --format svg -i x.data -o ./x.data
inject -b -i x.data -o link.data
inject -b -i - -o x.data
data convert -i x.data --force --to-json x.data
END
[ -z "$lost" ] || fail "the recording is destroyed by${lost#;}"
pass "the recording came through every command"
