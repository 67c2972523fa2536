// The malloc family, and the shim's start.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture/heap/shim/shim.h"

enum Progress { not_begun, under_way, done };

static void free_before_start(void* block);

struct Allocator next = {.free = free_before_start};
static int search_progress, start_progress;
static THREAD_LOCAL volatile unsigned slow_mallocs;

// What is allocated before the real functions are known is never given back.
enum { early_size = 16 << 10, early_alignment = 16 };
static _Alignas(early_alignment) char early_bytes[early_size];
static size_t early_used;

static bool is_early(const void* block) { return (uintptr_t)block - (uintptr_t)early_bytes < early_size; }

static void* allocate_early(size_t size) {
  if (size > early_size) return NULL;
  const size_t taken = (size + early_alignment) / early_alignment * early_alignment;
  const size_t end = __atomic_add_fetch(&early_used, taken, __ATOMIC_RELAXED);
  return end <= early_size ? early_bytes + end - taken : NULL;
}

static int note_object(struct dl_phdr_info* info, size_t size, void* wanted) {
  (void)size;
  struct LoadedObject* found = wanted;
  for (const Elf64_Phdr* segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; ++segment) {
    const uintptr_t start = info->dlpi_addr + segment->p_vaddr;
    if (segment->p_type != PT_LOAD || found->start - start >= segment->p_memsz) continue;
    *found = (struct LoadedObject){start, start + segment->p_memsz, info->dlpi_name};
    return 1;
  }
  return 0;
}

struct LoadedObject object_of(const void* code) {
  struct LoadedObject found = {(uintptr_t)code, (uintptr_t)code, ""};
  dl_iterate_phdr(note_object, &found);
  return found;
}

void* find_next(const char* name) { return dlsym(RTLD_NEXT, name); }

static bool begin(int* progress) {  // NOLINT(readability-non-const-parameter)
  int expected = not_begun;
  return __atomic_compare_exchange_n(progress, &expected, under_way, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

// By trying it. Its address proves nothing, as a program may list the stub through which it calls a library's.
static bool has_own_malloc(void) {
  void* (*first_malloc)(size_t) = (void* (*)(size_t))dlsym(RTLD_DEFAULT, "malloc");
  if (is_within(object_of((const void*)begin), (uintptr_t)first_malloc)) return false;
  slow_mallocs = 0;
  free(first_malloc(1));
  return slow_mallocs == 0;
}

static void start(void) {
  enum { hardly_ever = 1 << 30 };
  if (!begin(&start_progress)) return;
  const int saved_errno = errno;
  const bool is_first_malloc = !has_own_malloc();
  find_next_operators(is_first_malloc);
  const uint64_t interval = open_channel(!is_first_malloc);
  dlerror();  // The program must not find ours.
  errno = saved_errno;
  STORE(sampling_interval, interval != 0 ? interval : hardly_ever);
}

bool find_next_functions(void) {
  if (LOAD(search_progress) != done) {
    if (!begin(&search_progress)) return false;
#define FIND(name) next.name = (__typeof__(next.name))find_next(#name)
    FIND(malloc), FIND(calloc), FIND(realloc), FIND(free), FIND(aligned_alloc), FIND(memalign), FIND(posix_memalign),
        FIND(valloc), FIND(pvalloc);
    next.object = object_of((const void*)next.malloc);
    find_next_mappers();
    STORE(search_progress, done);
  }
  // Other libraries start before this one does, and allocate.
  if (LOAD(start_progress) == not_begun && environ) start();
  return true;
}

__attribute__((constructor)) static void start_at_the_latest(void) {
  if (find_next_functions()) start();
}

static void free_before_start(void* block) {
  if (block && find_next_functions()) next.free(block);
}

// Each slow way is a function of its own, so that the quick one needs no frame.
__attribute__((noinline)) static void* malloc_slowly(size_t size, uintptr_t caller) {
  slow_mallocs = 1;
  return find_next_functions() ? consider_block(next.malloc(size), size, caller) : allocate_early(size);
}

EXPORTED void* malloc(size_t size) {
  return is_passed_over(size, CALLER) ? next.malloc(size) : malloc_slowly(size, CALLER);
}

__attribute__((noinline)) static void free_slowly(void* block) {
  if (is_early(block)) return;
  note_release(block);
  next.free(block);
}

EXPORTED void free(void* block) { may_be_held(block) || is_early(block) ? free_slowly(block) : next.free(block); }

EXPORTED void free_sized(void* block, size_t size) {
  (void)size;
  free(block);
}

EXPORTED void free_aligned_sized(void* block, size_t alignment, size_t size) {
  (void)alignment, (void)size;
  free(block);
}

EXPORTED void* calloc(size_t count, size_t size) {
  size_t total;
  if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX;
  if (is_passed_over(total, CALLER)) return next.calloc(count, size);
  return find_next_functions() ? consider_block(next.calloc(count, size), total, CALLER) : allocate_early(total);
}

static void* move_early(const char* old_block, size_t size, uintptr_t caller) {
  volatile char* block = malloc_slowly(size, caller);
  for (size_t i = 0; block && is_early(old_block + i) && i < size; ++i) block[i] = old_block[i];
  return (void*)block;
}

static void* reallocate(void* old_block, size_t size, uintptr_t caller) {
  const bool is_counted = is_passed_over(size, caller);
  if (is_early(old_block) || (!is_counted && !find_next_functions())) return move_early(old_block, size, caller);
  // The release is timed first, as another thread may get the address at once.
  const uint64_t released = may_be_held(old_block) && forget_block(old_block) ? read_clock() : 0;
  void* block = next.realloc(old_block, size);
  if (released != 0 && (block || size == 0)) send_release(old_block, 0, released);
  if (released != 0 && !block && size != 0) hold_block(old_block);
  return is_counted ? block : consider_block(block, size, caller);
}

EXPORTED void* realloc(void* old_block, size_t size) { return reallocate(old_block, size, CALLER); }

EXPORTED void* reallocarray(void* old_block, size_t count, size_t size) {
  size_t total;
  return reallocate(old_block, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total, CALLER);
}

#define FORWARD(call) \
  (is_passed_over(size, CALLER) ? next.call : find_next_functions() ? consider_block(next.call, size, CALLER) : NULL)

EXPORTED void* aligned_alloc(size_t alignment, size_t size) { return FORWARD(aligned_alloc(alignment, size)); }
EXPORTED void* memalign(size_t alignment, size_t size) { return FORWARD(memalign(alignment, size)); }
EXPORTED void* valloc(size_t size) { return FORWARD(valloc(size)); }
EXPORTED void* pvalloc(size_t size) { return FORWARD(pvalloc(size)); }

EXPORTED int posix_memalign(void** block, size_t alignment, size_t size) {
  if (is_passed_over(size, CALLER)) return next.posix_memalign(block, alignment, size);
  const int error = find_next_functions() ? next.posix_memalign(block, alignment, size) : ENOMEM;
  if (error == 0) consider_block(*block, size, CALLER);
  return error;
}
