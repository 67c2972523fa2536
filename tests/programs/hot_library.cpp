// Built twice: with -DLIBRARY as a shared library whose time goes into one loop, and without as the program that calls
// it. The program runs for the CPU time, in milliseconds, that its argument gives.
#include <cstdlib>
#include <ctime>

namespace engine {
struct Mixer {
  unsigned long state = 1;
  void stir(int rounds);
};
}  // namespace engine

#ifdef LIBRARY

void engine::Mixer::stir(int rounds) {
  unsigned long value = state;
  for (int round = 0; round < rounds; ++round) value = (value ^ value >> 7) * 0x5bd1e995;  // the hot loop
  state = value;
}

#else

int main(int, char** words) {
  engine::Mixer mixer;
  while (std::clock() < std::atol(words[1]) * (CLOCKS_PER_SEC / 1000)) mixer.stir(1000000);
}

#endif
