#!/bin/bash
# The program exists only inside a mount namespace that is gone by report time; outside, another build has its path.
# The report must name the function that ran inside, never the outside file's.
PRIVATE_MOUNTS=1
. "$(dirname "$0")/lib.sh"
need gcc
cat > main.c <<'END'
#include "burn.h"
REAL static void WORK(void) { BURN(700); }
int main(void) { WORK(); return 0; }
END
mkdir app
build gcc -O2 -DEDITION=1 -DWORK=outside_work main.c -o app/job
build gcc -O2 -DEDITION=2 -DWORK=inside_work main.c -o image
# shellcheck disable=SC2016 # The inner shell expands it.
record -- unshare -m sh -c 'mount -t tmpfs none app && mv image app/job && exec "$PWD/app/job"'
report
in=$(share '^inside_work$') out=$(share '^outside_work$')
[ "$in" -ge 85 ] && [ "$out" -eq 0 ] || fail "inside_work $in%, outside_work $out%; top row is $(top)"
pass "inside_work $in%, outside_work $out%"
