#include <gmock/gmock.h>

#include "support/abilities.h"
#include "support/script_stacks.h"

namespace sonde::testing {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class CPython : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
  }

  Sandbox sandbox;
};

TEST_F(CPython, NoStackIsTornWhileTwoChainsAlternate) {
  for (const char* options : {"-g", "--pause -F 499"}) {
    record_running(sandbox, "/usr/bin/python3 $PROGRAMS/runtimes/alternate.py 100", options);
    const Alternation found = check_alternation(printed_stacks(sandbox), "[python]");
    EXPECT_THAT(found.impossible, IsEmpty()) << options;
    EXPECT_GT(found.at_full_depth, found.samples / 2) << options;
    EXPECT_GE(found.whole, found.samples * 0.99) << options;
  }
}

}  // namespace
}  // namespace sonde::testing
