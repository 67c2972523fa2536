#!/bin/bash
# Process ids are reused, and nobody removes /tmp/perf-PID.map. One that was last written a year before the process began
# is another program's, and must name nothing. The same file with today's date must name the code.
. "$(dirname "$0")/lib.sh"
need gcc
[ "$(uname -m)" = x86_64 ] || skip "the workload is x86-64 only"
cat > main.c <<'END'
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utime.h>
#include "burn.h"
int main(int argc, char **argv) {
    char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[32];
    memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6); /* 1: dec %rdi; jnz 1b; ret */
    sprintf(path, "/tmp/perf-%d.map", getpid());
    if (symlink(path, argv[1])) return 1;
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 80 settle_invoice\n", (long)code);
    fclose(map);
    time_t then = time(0) - 86400L * atoi(argv[1]);
    if (atoi(argv[1]) && utime(path, &(struct utimbuf){then, then})) return 1;
    while (cpu_ms() < 250) ((void (*)(long))code)(1000000);
    return 0;
}
END
undo() { readlink "$W/0" "$W/365" | xargs rm -f; }
build gcc -O2 main.c -o jit
record ./jit 0
report
got=$(share '^settle_invoice$')
((got >= 85)) || fail "a fresh map names $got% of the samples; top row is $(top)"
record ./jit 365
report
got=$(share '^settle_invoice$')
((got == 0)) || fail "a map from last year names $got% of the samples"
pass "a fresh map is used, and one from last year is not"
