# Sourced by every case. Gives it a scratch directory, the profiler under test and a few parsers.
# A case that mounts anything sets PRIVATE_MOUNTS=1 first; KEEP=1 keeps the scratch directory.
set -u
pass() { echo "PASS: $*"; exit 0; }
fail() { echo "FAIL: $*"; exit 1; }
skip() { echo "SKIP: $*"; exit 77; }
need() { for t; do command -v "$t" >/dev/null || skip "$t is not installed"; done; }

if [ -n "${PRIVATE_MOUNTS:-}" ] && [ -z "${CASE_UNSHARED:-}" ]; then
    unshare -m true 2>/dev/null || skip "cannot make a mount namespace"
    CASE_UNSHARED=1 exec unshare -m bash "$0"
fi
PROFILER=$(type -P "${PROFILER:-sonde}") || fail "the profiler named by PROFILER was not found"
[[ $PROFILER = /* ]] || PROFILER=$PWD/$PROFILER
export RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
W=$(mktemp -d) && cd "$W" || fail "no scratch directory"
export HOME=$W DEBUGINFOD_URLS='' LC_ALL=C
unset XDG_CACHE_HOME XDG_CONFIG_HOME PERF_BUILDID_DIR PERF_CONFIG

STARTED=        # ids of background processes to end on exit
undo() { :; }   # a case redefines this for anything else it must put back
trap '{ [ -z "$STARTED" ] || { kill -9 $STARTED; wait; }; undo; cd /; [ -n "${KEEP:-}" ] || rm -rf "$W"; } >/dev/null 2>&1' EXIT
trap 'fail interrupted' INT TERM

# BURN(ms) uses that much CPU time in the function that contains it, however busy the machine is.
cat > burn.h <<'END'
#include <time.h>
#ifdef __clang__
#define REAL __attribute__((noinline))
#else
#define REAL __attribute__((noipa))
#endif
#define INLINED static inline __attribute__((always_inline))
#define NO_TAIL_CALL __asm__ volatile("")
#ifdef EDITION /* the linker's build id ignores local names, so two builds need different contents */
const int edition __attribute__((used)) = EDITION;
#endif
REAL static long cpu_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}
#define BURN(ms) for (long end_ = cpu_ms() + (ms); cpu_ms() < end_;) for (volatile int i_ = 0; i_ < 500000; i_ = i_ + 1)
END

build() { "$@" >build.log 2>&1 || { cat build.log; fail "could not build the workload with $1"; }; }
prof() { timeout -k 1 20 "$PROFILER" "$@"; }
said() { grep -v '^[[:space:]]*$' "${1:-err}" | head -n 2 | tr -s '\n\t ' ' ' | cut -c1-160; }
await() { for _ in {1..500}; do [ -e "$1" ] && return; sleep 0.02; done; fail "the workload never made $1"; }

# record ARGS: about one sample per millisecond of user time, into perf.data.
SAMPLING=(-e cpu-clock:u -F 999)
record() {
    rm -f perf.data
    prof record "${SAMPLING[@]}" -o perf.data "$@" >out 2>err || fail "record exited with $?: $(said)"
    [ -s perf.data ] || fail "record wrote no data file"
}

# report [ARGS]: leaves "samples<TAB>symbol" lines in ./rows and their sum in $TOTAL.
report() {
    prof report -i perf.data --stdio -n --sort sym "$@" >out 2>err
    sed -nE 's/^ *[0-9.]+% +([0-9]+) +\[.\] +(.*[^ ]) *$/\1\t\2/p' out | sed -E 's/ +- +-$//' >rows
    TOTAL=$(awk '{ n += $1 } END { print n + 0 }' rows)
    [ "$TOTAL" -ge 50 ] || fail "report shows $TOTAL samples: $(said)"
}

# stacks [ARGS]: the same, with each sample's frames as "leaf;caller;...;root;" in place of the symbol.
stacks() {
    prof script -i perf.data -F ip,sym "$@" >out 2>err
    awk 'function flush() { if (s != "") n[s]++; s = "" }
         !NF { flush(); next }
         $1 ~ /^(0x)?[0-9a-f]+$/ { $1 = ""; sub(/^ /, ""); sub(/ \(inlined\)$/, ""); s = s $0 ";" }
         END { flush(); for (s in n) print n[s] "\t" s }' out >rows
    TOTAL=$(awk '{ n += $1 } END { print n + 0 }' rows)
    [ "$TOTAL" -ge 50 ] || fail "script shows $TOTAL stacks: $(said)"
}

# share ERE: the percentage of samples whose row matches. top: the largest row, for messages.
share() { cut -f2- rows | grep -nE -- "$1" | cut -d: -f1 | awk -v t="$TOTAL" \
    'BEGIN { while ((getline l < "rows") > 0) c[++i] = l + 0 } { n += c[$1] } END { print int(100 * n / t) }'; }
top() { sort -rn rows | head -n 1 | cut -f2- | cut -c1-110; }
near() { [ "$1" -ge $(($2 - 12)) ] && [ "$1" -le $(($2 + 12)) ]; }

# use_uprobes: mounts tracefs (needs PRIVATE_MOUNTS=1); events in $GROUP are removed on exit.
use_uprobes() {
    TRACEFS=/sys/kernel/tracing GROUP=case_$$_$RANDOM
    [ -e $TRACEFS/uprobe_events ] || mount -t tracefs none $TRACEFS 2>/dev/null
    [ -w $TRACEFS/uprobe_events ] || skip "uprobes are not available"
    undo() {
        grep -F -e ":$GROUP/" -e " $W/" "$TRACEFS/uprobe_events" | cut -d' ' -f1 | sort -u | while read -r e; do
            echo "-:${e#*:}" >>"$TRACEFS/uprobe_events"
        done
    }
}
