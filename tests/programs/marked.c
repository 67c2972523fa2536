// SDT markers behind semaphores, as large programs have them: one that nobody listens to is skipped.
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>
#include <unistd.h>

__attribute__((section(".probes"), used)) volatile unsigned short till_sold_semaphore, till_closed_semaphore;

__attribute__((noinline, noclone)) void sell(const char* item, long price) {
  if (till_sold_semaphore) DTRACE_PROBE2(till, sold, item, price);
}

// With an argument, it waits until there is such a file.
int main(int argc, char** argv) {
  while (argc > 1 && access(argv[1], F_OK) != 0) usleep(1000);
  sell("tea", 3);
  sell("jam", -5);
  if (till_sold_semaphore) DTRACE_PROBE2(till, sold, "gift", 0);  // Here the price is an int.
  if (till_closed_semaphore) DTRACE_PROBE(till, closed);
  printf("listened: %d\n", till_sold_semaphore > 0);
  return 0;
}
