// Each function touches one known member, in a page that is fresh, so that a page fault samples that instruction.
#include <stddef.h>
#include <sys/mman.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

enum { pages = 64, page_size = 4096 };

struct point {
  long x, y;
};
struct shape {
  int kind;
  struct point corner;
  struct account* owner;
  long sides[4];
};
struct account {
  long id;
  long balance;
  char rest[page_size - 16];
};
struct ledger {
  long total;
  char gap[2 * page_size];
  long count;
  char end[2 * page_size];
};

static volatile struct ledger ledger;

static void* fresh(size_t count) {
  return mmap(NULL, count * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

APART void by_argument(struct shape* shape) { shape->corner.y = 1; }
APART void through_member(struct shape* shape) { shape->owner->balance = 1; }
APART void in_member_array(struct shape* shape, long side) { shape->sides[side] = 1; }
APART void along_array(struct account* accounts, int count) {
  for (int i = 0; i < count; ++i) accounts[i].id = i;
}
APART void of_global(void) { ledger.count = 1; }
APART void of_number(double* number) { *number = 1; }

int main(void) {
  for (int i = 0; i < pages; ++i) {
    by_argument(fresh(1));
    struct shape shape = {.owner = fresh(1)};
    through_member(&shape);
    in_member_array(fresh(1), i % 4);
    of_number(fresh(1));
  }
  along_array(fresh(pages), pages);
  of_global();
  return 0;
}
