// What argument_copier.bpf.c and the rest of sonde both read. This is C and C++.
#pragma once
#include <linux/types.h>

#ifdef __cplusplus
namespace sonde::kernel {
#endif

// Calls have numbers below this. To those of 32-bit programs, which mean other calls, it is added.
static const __u32 call_numbers = 1024;
enum { copies_per_call = 3 };

enum CopyExtent : __u8 { copy_nothing, copy_string, copy_fixed_size, copy_size_in_next, copy_size_behind_next };

// What to copy for one argument. A null pointer gives no sample.
struct ArgumentCopy {
  enum CopyExtent extent;  // The size may be in the next argument, or where that points.
  __u8 argument;
  __u8 size;     // For copy_fixed_size.
  __u8 at_exit;  // The kernel fills it in.
};

// Starts a sample's raw data, and the copied bytes follow. Recordings hold it, so it must not change.
struct CopyHeader {
  __u32 call;
  __u16 argument;
  __u16 size;  // With a string's NUL. 0 if the memory cannot be read.
};

struct CopierConstants {
  __u64 follows_all;
  __u64 pid_namespace_device;  // Of the followed ids, as the kernel numbers it.
  __u64 pid_namespace_inode;   // 0 for the machine's own.
};

#ifdef __cplusplus
}  // namespace sonde::kernel
#endif
