#!/bin/bash
# The BPF programs of funclatency, --heap -p, --off-cpu and script frames pass this kernel's verifier and give their answers.
. "$(dirname "$0")/lib.sh"
programs=$CASES/../../../programs
build gcc -O2 "$programs/heap/steady.c" -o steady
build gcc -O2 "$programs/quick_waits.c" -o quick -pthread
SAMPLING=(-e cpu-clock -F 49)

./steady 0 forever &
steady=$!
prof funclatency --json -o calls churn do_nanosleep -p $steady -- sleep 3 2>err || fail "funclatency: $(said)"
grep -q '"stack":\["churn","main"' calls || fail "no slow call of churn has its caller"
grep -q '"stack":\["do_nanosleep","hrtimer_nanosleep".*"main"' calls || fail "no slow call of do_nanosleep has its caller"
record --heap=4K -p $steady -- sleep 3
kill $steady
prof export --format folded -i perf.data 2>err | grep -q ';main;leak ' || fail "the leak is not live: $(said)"

record -v --off-cpu sh -c './quick 60000 & sleep 10; kill $! 2>/dev/null; true'
grep -q 'every wait is sampled\|without BPF' err && fail "BPF does not choose among waits: $(said)"
prof report --stdio -i perf.data --no-children -g none -c asker -s waker 2>err | grep -q 'quick .* <- answer' ||
    fail "the waker has no stack"

record -a -g /usr/bin/python3 "$programs/runtimes/alternate.py" 5
prof script -i perf.data -F ip,sym,dso 2>err | grep -q ' a10 (/\[python\])' || fail "Python has no script frames"
pass "calls, heap, waits and script frames"
