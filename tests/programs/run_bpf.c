// Usage: run_bpf OBJECT MS [WAIT-FOR [THEN-WAIT-FOR]]
// Loads the object's program, attaches it to nothing, and has the kernel run it for that much CPU time. It makes the
// file "started", waits for the first file before it loads, makes "loaded", and waits for the second before it runs.
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

static void announce_and_wait(const char* made, const char* awaited) {
  close(creat(made, 0644));
  for (int i = 0; awaited && access(awaited, F_OK) != 0; i++) {
    if (i == 12000) exit(2);
    usleep(10000);
  }
}

int main(int argc, char** argv) {
  announce_and_wait("started", argc > 3 ? argv[3] : NULL);
  struct bpf_object* object = bpf_object__open(argv[1]);
  if (!object || bpf_object__load(object) != 0) return 1;
  announce_and_wait("loaded", argc > 4 ? argv[4] : NULL);

  char packet[64] = {0};
  LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof packet, .repeat = 500);
  for (const clock_t end = clock() + atol(argv[2]) * (CLOCKS_PER_SEC / 1000); clock() < end;) {
    if (bpf_prog_test_run_opts(bpf_program__fd(bpf_object__next_program(object, NULL)), &run) != 0) return 1;
  }
  return 0;
}
