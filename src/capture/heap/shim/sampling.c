#include <sys/mman.h>
#include <sys/syscall.h>

#include "capture/heap/shim/shim.h"

THREAD_LOCAL struct Stratum strata[stratum_count];
uint64_t sampling_interval;
uint8_t held_filter[1 << filter_bits];

// The held blocks are in hash tables of growing size. A block goes into the first in which its bucket has room.
enum { table_count = 5, bucket_size = 8, first_table_bits = 11, bits_per_table = 3 };
static const void** tables[table_count];
static THREAD_LOCAL uint64_t random_state;

static unsigned bits_of_table(unsigned table) { return first_table_bits + bits_per_table * table; }

static const void** make_table(unsigned table) {
  const long size = (long)(bucket_size * sizeof(void*)) << bits_of_table(table);
  const long made =
      system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  const void** existing = NULL;
  if (made < 0) return NULL;
  if (__atomic_compare_exchange_n(&tables[table], &existing, (const void**)made, false, __ATOMIC_ACQ_REL,
                                  __ATOMIC_ACQUIRE))
    return (const void**)made;
  system_call(SYS_munmap, made, size, 0, 0, 0, 0);
  return existing;
}

// A count that reaches its limit stays there.
static void change_filter(const void* block, int step) {
  uint8_t* count = &held_filter[hash_of(block) >> (64 - filter_bits)];
  uint8_t seen = LOAD(*count);
  while (seen != UINT8_MAX &&
         !__atomic_compare_exchange_n(count, &seen, (uint8_t)(seen + step), true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
  }
}

static bool replace_held(const void* block, const void* old_value, const void* new_value) {
  for (unsigned table = 0; table < table_count; ++table) {
    const void** slots = LOAD(tables[table]);
    if (!slots && new_value) slots = make_table(table);
    if (!slots) return false;
    slots += (hash_of(block) >> (64 - bits_of_table(table))) * bucket_size;
    for (unsigned i = 0; i < bucket_size; ++i) {
      const void* expected = old_value;
      if (LOAD(slots[i]) != old_value ||
          !__atomic_compare_exchange_n(&slots[i], &expected, new_value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        continue;
      change_filter(block, new_value ? 1 : -1);
      return true;
    }
  }
  return false;
}

bool hold_block(const void* block) { return replace_held(block, NULL, block); }
bool forget_block(const void* block) { return block && replace_held(block, block, NULL); }

void note_release(const void* block) {
  if (forget_block(block)) send_release(block, 0, read_clock());
}

// Gives the bytes from the last one that was drawn to the next.
static uint32_t draw(struct Stratum* stratum) {
  if (random_state == 0) random_state = read_clock() ^ (uintptr_t)&random_state << 16;
  uint64_t mixed = random_state += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93;
  const uint32_t place = (uint32_t)((mixed >> 32) * sampling_interval >> 32) + 1;
  const uint32_t distance = stratum->rest_of_interval + place;
  stratum->rest_of_interval = (uint32_t)sampling_interval - place;
  return distance;
}

// A large block is always sampled, and stands for itself alone.
static uint64_t period_of(size_t size, uintptr_t caller) {
  if (size >= sampling_interval) return size;
  struct Stratum* stratum = stratum_of(size, caller);
  uint64_t until_drawn = stratum->until_drawn ? stratum->until_drawn : draw(stratum), period = 0;
  for (; until_drawn <= size; until_drawn += draw(stratum)) period += sampling_interval;
  stratum->until_drawn = (uint32_t)(until_drawn - size);
  return period;
}

void* consider_block(void* block, size_t size, uintptr_t caller) {
  const uint64_t period = block && LOAD(sampling_interval) != 0 ? period_of(size, caller) : 0;
  if (period != 0 && !is_inner_call(caller) && is_sampling() && hold_block(block))
    send_allocation(block, size, period, caller);
  return block;
}
