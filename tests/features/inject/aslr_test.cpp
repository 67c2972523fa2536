#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/file.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using InjectAslr = RecordingFixture;

TEST_F(InjectAslr, KeepsTheStacksAndNoAddress) {
  write("shown.c", R"(#include <stdio.h>
    volatile long sum;
    __attribute__((noinline)) void spin(void) { for (long i = 0; i < 100000000; ++i) sum += i; }
    int main(int count, char** words) { spin(); printf("%lu %lu %lu", (long)spin, (long)stdout, (long)words); })");
  std::istringstream addresses(must(R"(cc -O1 -g -fPIE -pie shown.c -o shown
    sonde record -e cpu-clock:u --call-graph dwarf -d --user-regs -o perf.data ./shown
    sonde inject --aslr -i perf.data -o hidden.data)"));

  const auto stacks = [&](const char* file) {
    return must(fmt::format("sonde report -i {} --stdio -g folded | grep -v '^#'", file));
  };
  EXPECT_THAT(stacks("hidden.data"), ::testing::HasSubstr("main;spin"));
  EXPECT_THAT(must("perf script -i hidden.data -F ip,sym"), ::testing::HasSubstr("spin"));
  const std::string original = read_file(path("perf.data")).value(), hidden = read_file(path("hidden.data")).value();
  int checked = 0;
  for (uint64_t address = 0; addresses >> address; ++checked) {
    const std::string_view upper_half = as_text(std::as_bytes(std::span(&address, 1))).substr(3);
    EXPECT_NE(original.find(upper_half), std::string::npos);
    EXPECT_EQ(hidden.find(upper_half), std::string::npos) << std::hex << address;
  }
  EXPECT_EQ(checked, 3);
}

}  // namespace
}  // namespace sonde::testing
