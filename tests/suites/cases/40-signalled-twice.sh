#!/bin/bash
# `timeout` signals its child and then its whole group, so one stop arrives twice within a moment. A workload that needs
# 200 ms to save its state must get them, as it does with no profiler.
. "$(dirname "$0")/lib.sh"
need gcc
cat > main.c <<'END'
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static volatile sig_atomic_t stop;
static void on_term(int number) { stop = number; }
int main(void) {
    signal(SIGTERM, on_term);
    fclose(fopen("ready", "w"));
    alarm(10);
    while (!stop) usleep(1000);
    for (struct timespec left = {0, 200000000}; nanosleep(&left, &left);) {}
    return fclose(fopen("saved", "w"));
}
END
build gcc -O2 main.c -o service
for command in "record -e cpu-clock:u -o perf.data" "stat -e task-clock"; do
    rm -f ready saved
    read -r -a words <<<"$command"
    setsid "$PROFILER" "${words[@]}" -- ./service >out 2>err &
    STARTED=$!
    await ready
    # The pause keeps the two signals from merging into one, which is what hides the fault on some runs of `timeout`.
    kill -TERM $STARTED; sleep 0.01; kill -TERM -- -$STARTED
    wait $STARTED 2>/dev/null
    STARTED=
    for _ in {1..50}; do [ -e saved ] || sleep 0.02; done
    [ -e saved ] || fail "under ${command%% *}, the workload was ended before it had saved its state"
done
pass "the workload saved its state under record and stat"
