// Calls for `funclatency` to time. The first argument chooses which are made.
#include <pthread.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csetjmp>
#include <cstdio>
#include <ctime>
#include <stdexcept>
#include <string>
#include <thread>

#define CALLED __attribute__((noipa))

static volatile long sink;

extern "C" CALLED void spin(long microseconds) {
  timespec start{}, now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  do {
    for (int i = 0; i < 2000; ++i) sink = sink + 1;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 < microseconds);
}

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_locked;

extern "C" CALLED void rebuild_table() {
  pthread_mutex_lock(&table_lock);
  pthread_barrier_wait(&is_locked);
  usleep(200000);
  pthread_mutex_unlock(&table_lock);
  sink = 0;
}

namespace shop {
CALLED void lookup(bool works) {
  pthread_mutex_lock(&table_lock);
  pthread_mutex_unlock(&table_lock);
  spin(works ? 100000 : 50);
  sink = 0;
}
}  // namespace shop

extern "C" CALLED void blocked_path() {
  std::thread holder(rebuild_table);
  pthread_barrier_wait(&is_locked);
  shop::lookup(false);
  holder.join();
}

extern "C" CALLED void busy_path() {
  shop::lookup(true);
  sink = 0;
}

static jmp_buf way_out;

extern "C" CALLED void leaves(int way) {
  if (way == 1) throw std::runtime_error("out");
  if (way == 2) longjmp(way_out, 1);
  sink = 0;
}

extern "C" CALLED void recurses(int depth) {
  if (depth > 1) recurses(depth - 1);
  sink = 0;
}

extern "C" CALLED void ends_in_library() { usleep(5000); }
extern "C" CALLED void ends_in_jump() { spin(3000); }
extern "C" CALLED void ends_in_unlock() {
  pthread_mutex_lock(&table_lock);
  leaves(sink > 1 << 30);
  pthread_mutex_unlock(&table_lock);
}
void (*volatile by_pointer[])() = {ends_in_jump, ends_in_unlock};
extern "C" CALLED void small() { sink = 0; }

static void leave_in_each_way() {
  for (volatile int call = 0; call < 90; call = call + 1) {
    try {
      if (setjmp(way_out) == 0) leaves(call % 3);
    } catch (const std::exception&) {
      usleep(1000);
    }
  }
}

int main(int, char** argv) {
  const std::string calls = argv[1];
  pthread_barrier_init(&is_locked, nullptr, 2);
  if (calls == "lookup") {
    for (int call = 0; call < 198; ++call) shop::lookup(false);
    blocked_path();
    busy_path();
  } else if (calls == "shapes") {
    leave_in_each_way();
    recurses(200);
    for (int call = 0; call < 10; ++call) {
      ends_in_library();
      for (const auto call_it : by_pointer) call_it();
      DTRACE_PROBE(shop, order__start);
      usleep(2000);
      DTRACE_PROBE(shop, order__done);
    }
  } else if (calls == "many") {
    const pid_t child = fork();
    std::thread other([] {
      for (int call = 0; call < 10000; ++call) small();
    });
    for (int call = 0; call < 10000; ++call) small();
    other.join();
    if (child == 0) return 0;
    wait(nullptr);
  } else {
    std::puts("ready");
    std::fflush(stdout);
    for (;; usleep(1000)) small();
  }
  std::puts("done");
}
