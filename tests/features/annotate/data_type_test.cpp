// A page fault is sampled at the very instruction that causes it, so the right member is known.
#include <gmock/gmock.h>

#include "support/recording_fixture.h"
#include "support/tracepoint_builder.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

using SampledTypes = RecordingFixture;

TEST_F(SampledTypes, AreTheMembersThatTheSourceTouches) {
  if (must("uname -m") != "x86_64\n") GTEST_SKIP() << "only x86-64 code is followed";
  for (const char* compiler : {"gcc -O0", "gcc -O2 -fno-pie -no-pie", "clang-19 -O0", "clang-19 -O2", "gcc -O2"}) {
    must(fmt::format(
        R"({} -g "$PROGRAMS/typed_data.c" -o typed; sonde record -e page-faults:u -c 1 -o perf.data ./typed)",
        compiler));
    EXPECT_THAT(squeezed_lines(must("sonde report --stdio -F sample,sym,typeoff")),
                AllOf(HasSubstr("\n64 [.] by_argument struct shape +0x10 (corner.y)\n"),
                      HasSubstr("\n64 [.] through_member struct account +0x8 (balance)\n"),
                      HasSubstr("\n64 [.] in_member_array struct shape +0x20 (sides)\n"),
                      HasSubstr("\n64 [.] along_array struct account +0x0 (id)\n"),
                      HasSubstr("\n64 [.] of_number double +0x0 (no field)\n"),
                      HasSubstr("\n1 [.] of_global struct ledger +0x2008 (count)\n")))
        << compiler;
  }
  EXPECT_THAT(squeezed_lines(must("sonde annotate --data-type=shape -n")),
              AllOf(HasSubstr("(128 samples)"), HasSubstr("\n64 0x10 0x8 long int\ty;\n"), Not(HasSubstr("balance"))));
  EXPECT_THAT(must("sonde annotate --code-with-type through_member"),
              HasSubstr("# data-type: struct shape +0x18 (owner)\n"));
  EXPECT_THAT(run("sonde annotate --data-type='struct shap'").err, HasSubstr("did you mean 'struct shape'"));
  must(R"(gcc -O2 "$PROGRAMS/typed_data.c" -o typed; sonde record -e page-faults:u -c 1 -o perf.data ./typed)");
  EXPECT_THAT(run("sonde annotate --data-type -d typed").err, HasSubstr("build with -g"));
}

}  // namespace
}  // namespace sonde::testing
