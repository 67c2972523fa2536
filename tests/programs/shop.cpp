// For the page's tests: threads, waits, recursion, inlining and templates, with a known split of time.
// Its argument is the milliseconds that `discount` takes.
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "burn.h"

struct Apple {};
struct Pear {};

template <typename Container>
REAL void weigh(Container& /*unused*/) {
  BURN(60);
}

INLINED void round_up() { BURN(100); }

REAL void discount(int ms) { BURN(ms); }

REAL void price(int ms) {
  BURN(300);  // The hottest line.
  round_up();
  discount(ms);
  NO_TAIL_CALL;
}

REAL void descend(int depth) {
  if (depth > 0) descend(depth - 1);
  if (depth == 0) BURN(120);
  NO_TAIL_CALL;
}

REAL void nap_long() {
  usleep(500'000);
  NO_TAIL_CALL;
}

REAL void nap_short() {
  usleep(150'000);
  NO_TAIL_CALL;
}

REAL void serve() {
  pthread_setname_np(pthread_self(), "early");
  BURN(40);
  pthread_setname_np(pthread_self(), "<img src=x>");
  BURN(80);
  nap_long();
  nap_short();
}

void* volatile kept;

int main(int /*unused*/, char** words) {
  std::map<std::string, std::vector<Apple>> apples;
  std::map<std::string, std::vector<Pear>> pears;
  void (*volatile called)() = round_up;
  price(std::atoi(words[1]));
  called();
  weigh(apples);
  weigh(pears);
  descend(100);
  kept = std::malloc(40 << 20);
  std::thread(serve).join();
}
