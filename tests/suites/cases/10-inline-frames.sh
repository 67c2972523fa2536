#!/bin/bash
# The hot loop sits two inlined calls deep, built with ordinary and with split DWARF.
# Stacks must show both inlined functions, in order, under the real one.
. "$(dirname "$0")/lib.sh"
need gcc
cat > main.c <<'END'
#include "burn.h"
INLINED void kernel_nut(void) { BURN(250); }
INLINED void shell_nut(void) { kernel_nut(); NO_TAIL_CALL; }
REAL void crack(void) { shell_nut(); NO_TAIL_CALL; }
int main(void) { crack(); return 0; }
END
build gcc -O2 -gdwarf-5 main.c -o plain
build gcc -O2 -gdwarf-5 -gsplit-dwarf -c main.c -o split.o
build gcc split.o -o split
seen='' bad=''
for p in plain split; do
    record --call-graph dwarf ./$p
    stacks --inline
    got=$(share '^kernel_nut;shell_nut;crack;main;')
    seen+=" $p $got%"
    [ "$got" -ge 90 ] || bad="$p gives $(top)"
done
[ -z "$bad" ] || fail "stacks with both inlined frames:$seen; $bad"
pass "stacks with both inlined frames:$seen"
