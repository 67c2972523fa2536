// The guide's example: a shop with a leak, a lock convoy, and one slow order in a hundred.
// Build it with: c++ -O2 -g shop.cpp -o shop -pthread
#include <unistd.h>

#include <map>
#include <mutex>
#include <thread>
#include <vector>

#define CALLED __attribute__((noinline))

std::mutex stock_lock;
auto& sessions = *new std::map<int, std::vector<char>>;
volatile size_t total;

CALLED void open_session(int customer) { sessions[customer] = std::vector<char>(20'000); }

CALLED void render_page() {
  const std::vector<char> page(400'000, 'p');
  for (size_t at = 0; at < page.size(); at += 8) total = total + page[at];
}

CALLED void reload_prices() {
  usleep(20'000);
  total = 0;
}

CALLED void take_order(int customer) {
  if (customer % 100 == 99) reload_prices();
  render_page();
  total = 0;
}

CALLED void write_audit_log() {
  stock_lock.lock();
  usleep(5'000);
  stock_lock.unlock();
  total = 0;
}

CALLED void check_stock() {
  const std::lock_guard lock(stock_lock);
  total = total + 1;
}

static void run_thread(const char* name, void (*job)()) {
  pthread_setname_np(pthread_self(), name);
  for (int round = 0; round < 200; ++round) {
    job();
    usleep(500);
  }
}

int main() {
  std::vector<std::thread> threads;
  threads.emplace_back(run_thread, "auditor", write_audit_log);
  for (int clerk = 0; clerk < 4; ++clerk) threads.emplace_back(run_thread, "clerk", check_stock);
  for (int customer = 0; customer < 3000; ++customer) {
    open_session(customer);
    take_order(customer);
  }
  for (std::thread& thread : threads) thread.join();
}
