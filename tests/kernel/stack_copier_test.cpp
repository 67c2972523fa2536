#include "kernel/stack_copier.h"

#include <gmock/gmock.h>

namespace sonde::kernel {
namespace {

TEST(StackCopier, IsKeptFromKernelsThatItCouldLockUp) {
  for (const char* release :
       {"5.10.0-28-amd64", "5.19.0-46-generic", "6.1.25-37.47.amzn2023.x86_64", "6.2.0-39-generic", "6.3.8", ""})
    EXPECT_FALSE(can_copy_stacks_safely(release, "")) << release;
  for (const char* release : {"5.15.0-91-generic", "6.1.90", "6.4.0", "6.12.9-arch1-1", "7.0.1"})
    EXPECT_TRUE(can_copy_stacks_safely(release, "")) << release;
  EXPECT_FALSE(
      can_copy_stacks_safely("6.1.0-9-amd64", "Linux version 6.1.0-9-amd64 #1 SMP Debian 6.1.27-1 (2023-05-08)"));
  EXPECT_TRUE(
      can_copy_stacks_safely("6.1.0-18-amd64", "Linux version 6.1.0-18-amd64 #1 SMP Debian 6.1.76-1 (2024-02-01)"));
}

}  // namespace
}  // namespace sonde::kernel
