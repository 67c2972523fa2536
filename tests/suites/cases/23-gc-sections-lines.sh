#!/bin/bash
# The linker drops a large unused function, and leaves its line rows at address 0, from where they reach over real code.
# The hot loop must still get its own line, whether the dropped function is in its file or another: rows come in
# sequences, and the dropped one starts outside any code.
. "$(dirname "$0")/lib.sh"
need gcc
{
    echo 'volatile int spare; void never_called(void) {'
    for i in {1..2000}; do echo "spare += $i;"; done
    echo '}'
} > unused.c
cat > main.c <<'END'
#include "burn.h"
REAL static void sift(void) {
    BURN(300);
}
int main(void) { sift(); return 0; }
#ifdef TOGETHER
#include "unused.c"
#endif
END
flags=(-O2 -g -ffunction-sections -fPIE -pie "-Wl,--gc-sections")
build gcc "${flags[@]}" unused.c main.c -o apart
build gcc "${flags[@]}" -DTOGETHER main.c -o together
seen='' bad=''
for p in apart together; do
    record ./$p
    prof script -i perf.data -F ip,srcline >out 2>err
    awk '$1 !~ /^[0-9a-f]+$/ && NF { n[$1]++ } END { for (s in n) print n[s] "\t" s }' out >rows
    TOTAL=$(awk '{ n += $1 } END { print n + 0 }' rows)
    [ "$TOTAL" -ge 50 ] || fail "script shows $TOTAL lines: $(said)"
    got=$(share '(^|/)main\.c:3$')
    seen+=" $p $got%"
    [ "$got" -ge 85 ] || bad="$p gives $(top)"
done
[ -z "$bad" ] || fail "samples at main.c:3:$seen; $bad"
pass "samples at main.c:3:$seen"
