// Has one of everything that a probe can be put on or can read. The tests count its lines from each function's first.
#include <sys/sdt.h>

struct parcel {
  int weights[2][3];
  unsigned fragile : 3, zone : 9;
  char label[8];
};
struct order {
  long id;
  union {
    struct parcel parcel;
    char padding;
  };
  struct order* next;
  const char* customer;
};

volatile int total = 40;
static struct order latest;

static inline __attribute__((always_inline)) int twice(int amount) {
  total += amount;
  return amount * 2;
}

static __attribute__((noinline)) int scaled(const struct order* order, int factor) {
  return order->id * factor + total;
}

__attribute__((noinline, used)) int ship(struct order* order, int count) {
  int cost = twice(count);
  // No code here.
  for (int item = 0; item < count; item++) {
    total = order->parcel.weights[1][item % 3] + cost;
  }
  DTRACE_PROBE2(shop, shipped, cost, order->id);
  return twice(cost) + scaled(order, 5) + latest.id;
}

int main(int argc, char** argv) {
  struct order order = {7, {{{{1, 2, 3}, {4, 5, -6}}, 5, 300, "north"}}, &order, "ada"};
  latest.id = argc + 8;
  return ship(&order, argc + 2) == 0 && argv;
}
