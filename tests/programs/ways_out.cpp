// Each function leaves in another way. The program prints how often each returned, and the sum of its results.
#include <pthread.h>
#include <ucontext.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#ifdef __clang__
#define REAL extern "C" __attribute__((noinline))
#else
#define REAL extern "C" __attribute__((noipa))
#endif

volatile int sink;

REAL int throws(int n) {
  if (n % 4 == 0) throw std::runtime_error("no");
  return n;
}

REAL int catches(int n) {
  try {
    return throws(n) + 1;
  } catch (const std::exception&) {
    return -1;
  }
}

REAL int passes_on(int (*callback)(int), int n) { return callback(n) * 2; }

__attribute__((cold)) REAL int complain(int n) { return sink = n; }
REAL int has_cold_part(int n) {
  if (n % 5 == 0) {
    complain(n);
    return complain(n + 1) + sink;
  }
  return n * 3;
}

REAL int switches(int n) {
  switch (n % 7) {
    case 0:
      return sink = 3;
    case 1:
      return sink = n * 5;
    case 2:
      return sink = n ^ 9;
    case 3:
      return sink = n / 3;
    case 4:
      return sink = n << 4;
    case 5:
      return sink = n - 77;
    default:
      return 1;
  }
}

REAL int interprets(int n) {
  static void* const steps[] = {&&twice, &&less, &&done};
  goto* steps[n % 3];
twice:
  sink = n *= 2;
  goto* steps[1 + sink % 2];
less:
  sink = --n;
done:
  return n;
}

REAL int shared(int n) { return sink = n + 100; }
REAL int ends_in_shared(int n) { return n % 2 ? shared(n) : 7; }
REAL int ends_in_library(int n) { return n % 2 ? atoi("12") + 0 * n : abs(n); }

REAL int only_for_one(int n) { return throws(n) + 5; }
REAL int ends_in_own(int n) { return n % 3 ? only_for_one(n) : 9; }

REAL int ends_in_thrower(int n) { return throws(n + 1); }
REAL int is_pointed_at(int n) { return throws(n + 1); }
int (*volatile pointer)(int) = is_pointed_at;
REAL int ends_in_pointer(int (*callback)(int), int n) { return callback(n); }

std::jmp_buf way_back;
REAL int jumps_back(int n) {
  if (n % 2) std::longjmp(way_back, 1);
  return n;
}

ucontext_t scheduler, fibers[2];
REAL int yields(int n) {
  swapcontext(&fibers[n], &scheduler);
  return n + 40;
}

REAL int ends_thread(int n) {
  if (n) pthread_exit(nullptr);
  return 6;
}

template <typename Call>
void histogram(const char* name, Call call) {
  static int count, sum, n;
  for (n = 0; n < 20; ++n) {
    if (setjmp(way_back)) continue;
    try {
      sum += call(n);
      ++count;
    } catch (const std::exception&) {
    }
  }
  std::printf("%s %d %d\n", name, count, sum);
}

int main() {
  histogram("catches", [](int n) { return catches(n); });
  histogram("passes_on", [](int n) { return passes_on(throws, n); });
  histogram("has_cold_part", [](int n) { return has_cold_part(n); });
  histogram("switches", [](int n) { return switches(n); });
  histogram("interprets", [](int n) { return interprets(n); });
  histogram("ends_in_shared", [](int n) { return ends_in_shared(n) + 0 * shared(n); });
  histogram("ends_in_library", [](int n) { return ends_in_library(n); });
  histogram("ends_in_own", [](int n) { return ends_in_own(n); });
  histogram("jumps_back", [](int n) { return jumps_back(n); });
  histogram("ends_in_thrower", [](int n) { return ends_in_thrower(n); });
  histogram("ends_in_pointer", [](int n) { return ends_in_pointer(throws, n); });
  for (int n = 0; n < 20; ++n) sink = pointer(n * 4);

  static char stacks[2][1 << 16];
  static int yielded;
  for (int n = 0; n < 2; ++n) {
    getcontext(&fibers[n]);
    fibers[n].uc_stack = {stacks[n], 0, sizeof stacks[n]};
    fibers[n].uc_link = &scheduler;
    makecontext(&fibers[n], reinterpret_cast<void (*)()>(+[](int id) {
      const int got = yields(id);
      yielded += got;
    }),
                1, n);
  }
  for (const int n : {1, 0, 1, 0}) swapcontext(&scheduler, &fibers[n]);
  std::printf("yields 2 %d\n", yielded);

  pthread_t thread;
  pthread_create(
      &thread, nullptr,
      [](void*) -> void* {
        struct Guard {
          ~Guard() { std::printf("ends_thread 1 6\n"); }
        } guard;
        sink = ends_thread(0);
        sink = ends_thread(1);
        return nullptr;
      },
      nullptr);
  pthread_join(thread, nullptr);
}
