#!/bin/bash
# A service's file exists only in its mount namespace, and outside another build has its path. A probe must count the
# service's 500 calls. It is set with --target-ns or, if that is refused, by the path /proc/PID/root/..., which the
# kernel follows into the namespace as long as it has not been resolved first.
PRIVATE_MOUNTS=1
. "$(dirname "$0")/lib.sh"
need gcc unshare mkfifo
use_uprobes
cat > main.c <<'END'
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include "burn.h"
volatile int served;
REAL void serve_request(void) { served += EDITION; }
int main(void) {
    fclose(fopen("ready", "w"));
    close(open("go", O_RDONLY));
    for (int i = 0; i < 500; i++) serve_request();
    close(open("done", O_WRONLY));
    return sleep(25);
}
END
mkdir app
mkfifo go 'done'
build gcc -O2 -g -DEDITION=1 main.c -o app/service
build gcc -O2 -g -DEDITION=2 main.c -o image
# shellcheck disable=SC2016 # The inner shell expands it.
unshare -m sh -c 'mount -t tmpfs none app && mv image app/service && exec "$PWD/app/service"' & STARTED=$!
await ready
prof probe --target-ns $STARTED -x "$W/app/service" -a "$GROUP:serve=serve_request" >out 2>err ||
    prof probe -x "/proc/$STARTED/root$W/app/service" -a "$GROUP:serve=serve_request" >out 2>err ||
    fail "probe exited with $?: $(said)"
prof stat -x, -o counts -e "$GROUP:serve" -p $STARTED -- sh -c 'sleep 0.2; : >go; : <done' >out 2>err || fail "stat exited with $?: $(said)"
got=$(awk -F, '$3 ~ /serve/ { print $1 }' counts)
[ "$got" = 500 ] || fail "500 calls were counted as ${got:-nothing}"
pass "500 calls were counted as $got"
