// Each function allocates a known number of megabytes, in its own way. It prints "done".
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <thread>
#include <vector>

#define SITE extern "C" __attribute__((noinline))

constexpr size_t megabyte = 1 << 20;
void* volatile last_block;

template <typename Allocate>
__attribute__((always_inline)) inline void repeat(size_t megabytes, size_t size, Allocate allocate) {
  for (size_t done = 0; done < megabytes * megabyte; done += size) last_block = allocate(size);
}

struct alignas(256) Aligned {
  char bytes[512];
};

SITE void leak_by_malloc() {
  repeat(20, 100, [](size_t size) { return std::malloc(size); });
}
SITE void leak_by_calloc() {
  repeat(12, 3000, [](size_t size) { return std::calloc(size / 10, 10); });
}
SITE void leak_by_new() {
  repeat(16, 200, [](size_t size) { return new char[size]; });
}
SITE void leak_by_aligned_new() {
  repeat(12, sizeof(Aligned), [](size_t) { return new (std::nothrow) Aligned; });
}
SITE void leak_by_memalign() {
  repeat(12, 40000, [](size_t size) {
    void* block = nullptr;
    return posix_memalign(&block, 64, size) == 0 ? block : nullptr;
  });
}
SITE void leak_by_realloc() {
  for (size_t size = megabyte; size <= 16 * megabyte; size *= 2)
    last_block = std::realloc(size == megabyte ? nullptr : last_block, size);
}
// 24 MB stay.
SITE void leak_by_mmap() {
  void* start = mmap(nullptr, 16 * megabyte, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  start = mremap(start, 16 * megabyte, 32 * megabyte, MREMAP_MAYMOVE);
  munmap(static_cast<char*>(start) + 8 * megabyte, 8 * megabyte);
  last_block = mmap(nullptr, 500 * megabyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
SITE void leak_in_thread() {
  repeat(14, 500, [](size_t size) { return std::malloc(size); });
}
SITE void leak_in_child() {
  repeat(18, 700, [](size_t size) { return std::malloc(size); });
}
SITE void churn() {
  repeat(100, 64, [](size_t size) {
    delete[] static_cast<char*>(last_block = new char[size]);
    return nullptr;
  });
}
SITE void spike(std::vector<void*>& blocks) {
  for (void*& block : blocks) block = std::malloc(megabyte);
}

int main() {
  std::vector<void*> blocks(200);
  spike(blocks);
  if (fork() == 0) {
    for (void* block : blocks) std::free(block);
    _exit(0);
  }
  wait(nullptr);
  std::thread([&] {
    for (void* block : blocks) std::free(block);
    leak_in_thread();
  }).join();
  errno = EDOM;
  leak_by_malloc();
  const bool keeps_errno = errno == EDOM;
  leak_by_calloc();
  leak_by_new();
  leak_by_aligned_new();
  leak_by_memalign();
  leak_by_realloc();
  leak_by_mmap();
  churn();
  if (fork() == 0) {
    leak_in_child();
    _exit(0);
  }
  wait(nullptr);
  std::puts(keeps_errno ? "done" : "errno changed");
}
