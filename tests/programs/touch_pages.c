// Faults in 3000 pages and burns 100 ms, for counts that are known.
#include <sys/mman.h>

#include "burn.h"

int main(void) {
  enum { pages = 3000, stride = 65536 };  // No page is larger.
  char* memory = mmap(0, (long)pages * stride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, (long)pages * stride, MADV_NOHUGEPAGE);
  for (long page = 0; page < pages; ++page) memory[page * stride] = 1;
  BURN(100);
  return 0;
}
