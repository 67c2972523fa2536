// A program to profile: it counts primes in three ways, and the profile shows what each way costs.
#include <stdbool.h>
#include <stdio.h>

enum { limit = 4000000 };

static bool has_divisor(unsigned number, unsigned first, unsigned step) {
  for (unsigned divisor = first; divisor * divisor <= number; divisor += step) {
    if (number % divisor == 0) return true;
  }
  return false;
}

__attribute__((noinline)) unsigned count_by_every_divisor(void) {
  unsigned count = 0;
  for (unsigned number = 2; number < limit; ++number) count += !has_divisor(number, 2, 1);
  return count;
}

__attribute__((noinline)) unsigned count_by_odd_divisors(void) {
  unsigned count = 1;
  for (unsigned number = 3; number < limit; number += 2) count += !has_divisor(number, 3, 2);
  return count;
}

__attribute__((noinline)) unsigned count_by_sieve(void) {
  static bool is_composite[limit];
  unsigned count = 0;
  for (size_t number = 2; number < limit; ++number) {
    if (is_composite[number]) continue;
    ++count;
    for (size_t multiple = 2 * number; multiple < limit; multiple += number) is_composite[multiple] = true;
  }
  return count;
}

int main(void) {
  printf("%u primes by every divisor\n", count_by_every_divisor());
  printf("%u primes by odd divisors\n", count_by_odd_divisors());
  printf("%u primes by a sieve\n", count_by_sieve());
  return 0;
}
