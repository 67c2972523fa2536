#!/bin/bash
# The program spins inside one PLT stub, by pointing that stub's GOT slot back at the stub.
# The samples must be named wanted@plt, with a classic PLT and with a .plt.sec one.
. "$(dirname "$0")/lib.sh"
need gcc
[ "$(uname -m)" = x86_64 ] || skip "the workload is x86-64 only"
echo 'void before(void) {} void wanted(void) {} void after(void) {}' > lib.c
cat > main.c <<'END'
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>
void before(void), wanted(void), after(void);
static void stop(int sig) { _exit(0); }
int main(void) {
    unsigned char *stub, *jump;
    int distance;
    before();
    after();
    __asm__("lea wanted@PLT(%%rip), %0" : "=r"(stub));
    for (jump = stub; jump[0] != 0xff || jump[1] != 0x25; jump++) {}
    memcpy(&distance, jump + 2, 4);
    *(void *volatile *)(jump + 6 + distance) = stub;
    signal(SIGVTALRM, stop);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 250000}, 0);
    wanted();
    return 1;
}
END
build gcc -shared -fPIC lib.c -o libthree.so
link=(-O1 -fPIE -pie main.c -L. -lthree "-Wl,-rpath,$W,-z,lazy")
build gcc "${link[@]}" -fcf-protection=none -o classic
build gcc "${link[@]}" -fcf-protection=full -Wl,-z,ibtplt -o split
seen='' bad=''
for p in classic split; do
    record ./$p
    report
    got=$(share '^wanted@plt$')
    seen+=" $p $got% (top row $(top))"
    [ "$got" -ge 90 ] || bad=1
done
[ -z "$bad" ] || fail "wanted@plt:$seen"
pass "wanted@plt:$seen"
