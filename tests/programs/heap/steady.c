// Usage: steady ROUNDS exit|crash|flood|forever
// Each round leaks 15.7 KB, and allocates and frees as much again. A flood frees 100,000 blocks of 128 KB.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void* volatile block;

__attribute__((noipa)) void leak(void) { block = malloc(15729); }

__attribute__((noipa)) void churn(void) {
  block = calloc(10, 800);
  block = realloc(block, 15000);
  free(block);
  block = NULL;
}

__attribute__((noipa)) void flood(void) {
  for (int count = 0; count < 100000; ++count) free(block = malloc(128 << 10));
}

int main(int count, char** words) {
  if (count != 3) return 2;
  const int is_endless = strcmp(words[2], "forever") == 0;
  for (long round = strtol(words[1], NULL, 10); round > 0 || is_endless; --round) {
    leak();
    churn();
    if (is_endless) usleep(1000);
  }
  if (strcmp(words[2], "flood") == 0) flood();
  if (strcmp(words[2], "crash") == 0) raise(SIGSEGV);
  return 0;
}
