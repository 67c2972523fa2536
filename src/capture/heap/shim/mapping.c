// Large anonymous mappings, unless the allocator makes them, whose blocks are counted already.
#include <errno.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "capture/heap/shim/shim.h"

static void* (*next_mmap)(void*, size_t, int, int, int, off_t);
static void* (*next_mremap)(void*, size_t, size_t, int, ...);
static int (*next_munmap)(void*, size_t);
// The starts of sampled mappings are held like blocks, but with this added, as the first byte may be a block's too.
enum { mapping_mark = 1 };
static bool has_sampled_mapping;

void find_next_mappers(void) {
  next_mmap = (__typeof__(next_mmap))find_next("mmap");
  next_mremap = (__typeof__(next_mremap))find_next("mremap");
  next_munmap = (__typeof__(next_munmap))find_next("munmap");
}

// An allocator may map memory before the next functions can be looked for.
static long as_library_would(long result) {
  if (result >= 0) return result;
  errno = (int)-result;
  return -1;
}

static size_t in_whole_pages(size_t size) {
  const size_t page = getauxval(AT_PAGESZ);
  return (size + page - 1) / page * page;
}

static void note_mapping(char* start, size_t size, uintptr_t caller) {
  if (!is_sampling()) return;
  STORE(has_sampled_mapping, true);
  hold_block(start + mapping_mark);
  send_allocation(start, size, size, caller);
}

static bool is_watched(uintptr_t caller) { return LOAD(has_sampled_mapping) && !is_within(next.object, caller); }

static void note_unmapping(char* start, size_t size, uint64_t time) {
  forget_block(start + mapping_mark);
  send_release(start, in_whole_pages(size), time);
}

static void* map(void* wish, size_t size, int protection, int flags, int fd, off_t offset, uintptr_t caller) {
  const uint64_t time = (flags & MAP_FIXED) && is_watched(caller) ? read_clock() : 0;
  void* start =
      next_mmap ? next_mmap(wish, size, protection, flags, fd, offset)
                : (void*)as_library_would(system_call(SYS_mmap, (long)wish, (long)size, protection, flags, fd, offset));
  if (start == MAP_FAILED) return start;
  if (time != 0) note_unmapping(start, size, time);
  const bool is_heap = (flags & (MAP_ANONYMOUS | MAP_STACK)) == MAP_ANONYMOUS && (protection & PROT_WRITE);
  if (is_heap && size >= LOAD(sampling_interval) && !is_within(next.object, caller)) note_mapping(start, size, caller);
  return start;
}

EXPORTED void* mmap(void* wish, size_t size, int protection, int flags, int fd, off_t offset) {
  return map(wish, size, protection, flags, fd, offset, CALLER);
}
EXPORTED void* mmap64(void* wish, size_t size, int protection, int flags, int fd, off_t offset) {
  return map(wish, size, protection, flags, fd, offset, CALLER);
}

EXPORTED int munmap(void* start, size_t size) {
  const uint64_t time = is_watched(CALLER) ? read_clock() : 0;
  const int result = next_munmap ? next_munmap(start, size)
                                 : (int)as_library_would(system_call(SYS_munmap, (long)start, (long)size, 0, 0, 0, 0));
  if (result == 0 && time != 0) note_unmapping(start, size, time);
  return result;
}

EXPORTED void* mremap(void* old_start, size_t old_size, size_t size, int flags, ...) {
  va_list more;
  va_start(more, flags);
  void* wish = flags & ~MREMAP_MAYMOVE ? va_arg(more, void*) : NULL;
  va_end(more);
  const uint64_t time = is_watched(CALLER) ? read_clock() : 0;
  const bool was_sampled = time != 0 && forget_block((char*)old_start + mapping_mark);
  void* start = next_mremap ? next_mremap(old_start, old_size, size, flags, wish)
                            : (void*)as_library_would(system_call(SYS_mremap, (long)old_start, (long)old_size,
                                                                  (long)size, flags, (long)wish, 0));
  if (start == MAP_FAILED && was_sampled) hold_block((char*)old_start + mapping_mark);
  if (start == MAP_FAILED || time == 0) return start;
  send_release(old_start, in_whole_pages(old_size), time);
  if (was_sampled) note_mapping(start, size, CALLER);
  return start;
}
