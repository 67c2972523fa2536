// C++'s new and delete. The standard library's only call malloc, so that is done here, and the block is charged to the
// caller of new. An allocator such as jemalloc has its own, which never call malloc.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "capture/heap/shim/shim.h"

// clang-format off
// With whether the second argument is the alignment.
#define EACH_NEW(X) \
  X(_Znwm, false) X(_ZnwmRKSt9nothrow_t, false) X(_ZnwmSt11align_val_t, true) X(_ZnwmSt11align_val_tRKSt9nothrow_t, true) \
  X(_Znam, false) X(_ZnamRKSt9nothrow_t, false) X(_ZnamSt11align_val_t, true) X(_ZnamSt11align_val_tRKSt9nothrow_t, true)
#define EACH_DELETE(X) \
  X(_ZdlPv) X(_ZdlPvm) X(_ZdlPvRKSt9nothrow_t) X(_ZdlPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) \
  X(_ZdaPv) X(_ZdaPvm) X(_ZdaPvRKSt9nothrow_t) X(_ZdaPvSt11align_val_t) X(_ZdaPvmSt11align_val_t) \
  X(_ZdlPvSt11align_val_tRKSt9nothrow_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
// clang-format on

// Each takes at most three words, and ignores those that it lacks.
typedef void* (*Operator)(uintptr_t, uintptr_t, uintptr_t);

#define AS_INDEX(name, ...) index##name,
#define AS_TEXT(name, ...) #name,
enum { EACH_NEW(AS_INDEX) EACH_DELETE(AS_INDEX) operator_count };
static const char* const operator_names[] = {EACH_NEW(AS_TEXT) EACH_DELETE(AS_TEXT)};

static Operator next_operators[operator_count];
static struct LoadedObject own_code;
static bool is_plain_malloc, is_allocators_own[operator_count];

void find_next_operators(bool is_first_malloc) {
  own_code = object_of((const void*)find_next_operators);
  bool is_replaced = !is_first_malloc;
  for (int i = 0; i < operator_count; ++i) {
    next_operators[i] = (Operator)find_next(operator_names[i]);
    is_allocators_own[i] = is_within(next.object, (uintptr_t)next_operators[i]);
    is_replaced |= !is_within(own_code, (uintptr_t)dlsym(RTLD_DEFAULT, operator_names[i]));
  }
  const Operator plain_new = next_operators[index_Znwm];
  const char* owner = plain_new ? object_of((const void*)plain_new).name : "libstdc++";
  STORE(is_plain_malloc, !is_replaced && (strstr(owner, "libstdc++") || strstr(owner, "libc++")));
}

bool is_inner_call(uintptr_t caller) {
  return is_allocators_own[index_Znwm] && (is_within(next.object, caller) || is_within(own_code, caller));
}

// Not by a jump, so that whatever the operator calls in turn is known for an inner call.
static inline void* call_from_here(Operator real, size_t size, uintptr_t second, uintptr_t third) {
  void* block = real(size, second, third);
  __asm__ volatile("" : "+r"(block));
  return block;
}

// For its handler and its exception. A plugin's standard library is loaded apart, where find_next does not look.
static void* fail_as_usual(int index, size_t size, uintptr_t second, uintptr_t third) {
  const char* const libraries[] = {"libstdc++.so.6", "libc++abi.so.1", "libc++.so.1"};
  Operator real = next_operators[index];
  for (size_t i = 0; !real && i < sizeof libraries / sizeof *libraries; ++i) {
    void* library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
    if (library) real = (Operator)dlsym(library, operator_names[index]);
  }
  if (!real && !strstr(operator_names[index], "nothrow")) abort();
  return real ? real(size, second, third) : NULL;
}

__attribute__((noinline)) static void* new_slowly(size_t size, uintptr_t second, uintptr_t third, int index,
                                                  bool is_aligned, uintptr_t caller) {
  if (LOAD(sampling_interval) == 0) find_next_functions();
  const Operator real = is_plain_malloc ? NULL : next_operators[index];
  if (real && !is_allocators_own[index]) return real(size, second, third);
  void* block = NULL;
  if (real) {
    block = call_from_here(real, size, second, third);
  } else if (is_aligned) {
    (is_plain_malloc ? next.posix_memalign : posix_memalign)(&block, second < sizeof block ? sizeof block : second,
                                                             size + !size);
  } else {
    block = (is_plain_malloc ? next.malloc : malloc)(size + !size);
  }
  if (!real && !block) return fail_as_usual(index, size, second, third);
  return (!real && !is_plain_malloc) || is_passed_over(size, caller) ? block : consider_block(block, size, caller);
}

__attribute__((noinline)) static void delete_slowly(void* block, uintptr_t second, uintptr_t third, int index) {
  if (LOAD(sampling_interval) == 0) find_next_functions();
  const Operator real = is_plain_malloc ? NULL : next_operators[index];
  if (real && is_allocators_own[index] && may_be_held(block)) note_release(block);
  real ? (void)real((uintptr_t)block, second, third) : free(block);
}

#define DEFINE_NEW(name, is_aligned)                                                    \
  EXPORTED void* name(size_t size, uintptr_t second, uintptr_t third) {                 \
    if (is_allocators_own[index##name] && is_passed_over(size, CALLER))                 \
      return call_from_here(next_operators[index##name], size, second, third);          \
    if ((is_aligned) || !is_plain_malloc || size == 0 || !is_passed_over(size, CALLER)) \
      return new_slowly(size, second, third, index##name, is_aligned, CALLER);          \
    void* block = next.malloc(size);                                                    \
    return block ? block : fail_as_usual(index##name, size, 0, 0);                      \
  }
#define DEFINE_DELETE(name)                                                                                       \
  EXPORTED void name(void* block, uintptr_t second, uintptr_t third) {                                            \
    is_plain_malloc && !may_be_held(block) ? next.free(block) : delete_slowly(block, second, third, index##name); \
  }
// NOLINTBEGIN(bugprone-reserved-identifier)
EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)
// NOLINTEND(bugprone-reserved-identifier)
