// A BPF program with a sub-program, both of which loop. Their names are longer than the kernel's 15 characters.
static unsigned (*const random_number)(void) = (void*)7;

static __attribute__((noinline)) int spin_in_a_sub_program(unsigned seed) {
  volatile unsigned sum = seed;
  for (int i = 0; i < 1000; i++) sum = sum * 33 + i;  // The inner hot line.
  return sum & 1;
}

__attribute__((section("socket"), used)) int spin_in_the_main_program(void* packet) {
  volatile unsigned sum = random_number();
  for (int i = 0; i < 1000; i++) sum = sum * 31 + i;  // The outer hot line.
  return spin_in_a_sub_program(sum);
}
