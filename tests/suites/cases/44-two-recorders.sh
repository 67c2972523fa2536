#!/bin/bash
# Three recorders are started one after another on the same output, and overlap. Each one that reports success must
# leave its samples in a file of the folder. One that cannot must refuse before it runs its command.
. "$(dirname "$0")/lib.sh"
need gcc
cat > main.c <<'END'
#include <stdio.h>
#include <unistd.h>
#include "burn.h"
int main(int argc, char **argv) {
    fclose(fopen(argv[1], "w"));
    BURN(150);
    for (int i = 0; i < 1000 && access("go", F_OK); i++) usleep(10000);
    return 0;
}
END
build gcc -O2 main.c -o job
mkdir data
for name in first second third; do
    cp job $name
    { prof record "${SAMPLING[@]}" -o data/perf.data ./$name $name.ran >/dev/null 2>$name.err; echo $? >$name.status; } &
    for _ in {1..500}; do [ -e $name.ran ] || [ -e $name.status ] || sleep 0.02; done
done
: >go
wait
for file in data/*; do prof script -i "$file" -F comm 2>/dev/null; done >found
[ "$(cat first.status)" = 0 ] || fail "the first recorder failed: $(said first.err)"
for name in first second third; do
    [ "$(cat $name.status)" != 0 ] && [ ! -e $name.ran ] && continue
    (($(grep -cw $name found) >= 100)) || fail "the $name recorder's samples are gone; it said: $(said $name.err)"
done
pass "no recording was lost; the exit statuses were $(cat {first,second,third}.status | xargs)"
