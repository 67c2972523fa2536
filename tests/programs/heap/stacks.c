// Leaks 8 MB on a coroutine's stack that ends at a hole, and as much under 1,000 calls in a thread.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

static void* volatile block;

__attribute__((noipa)) void leak_in_coroutine(void) {
  for (int count = 0; count < 8; ++count) block = malloc(1 << 20);
}

__attribute__((noipa)) void leak_deep_down(void) {
  for (int count = 0; count < 8; ++count) block = malloc(1 << 20);
}

__attribute__((noipa)) int descend(int depth) {
  volatile char room[200];
  room[0] = 0;
  depth > 1 ? (void)descend(depth - 1) : leak_deep_down();
  return room[0];
}

__attribute__((noipa)) void* run_thread(void* unused) {
  enum { size = 64 << 10 };
  char* stack = mmap(NULL, size + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack, size, PROT_READ | PROT_WRITE);
  ucontext_t own, coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){stack, 0, size};
  coroutine.uc_link = &own;
  makecontext(&coroutine, leak_in_coroutine, 0);
  swapcontext(&own, &coroutine);
  block = descend(1000) ? NULL : unused;
  return NULL;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, run_thread, NULL);
  return pthread_join(thread, NULL);
}
