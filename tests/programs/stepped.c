// Small enough to be single-stepped, with every kind of branch. It needs no library.
static inline __attribute__((always_inline)) long call_kernel(long number) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(0) : "rcx", "r11", "memory");
  return number;
}

int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
int rest(int n) { return n + (int)call_kernel(24); }

void _start(void) {
  int (*const steps[])(int) = {fibonacci, rest};
  for (int i = 0; i < 8; ++i) steps[i % 2](i);
  call_kernel(60);
}
