#include "support/recording_builder.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class InjectRun : public RecordingFixture {};

TEST_F(InjectRun, ACopySaysTheSameBetweenFilesAndPipes) {
  succeed(R"(build -o job; sonde record -z -i -e '{cpu-clock,page-faults}:uS' ./job 100
             sonde inject | sonde inject -o copy.data)");

  const std::string original = must("perf script --show-mmap-events -i perf.data");
  EXPECT_THAT(original, HasSubstr("work"));
  EXPECT_EQ(must("perf script --show-mmap-events -i copy.data"), original);
  EXPECT_EQ(must("perf buildid-list -i copy.data"), must("perf buildid-list -i perf.data"));
}

TEST_F(InjectRun, ConvertsPerfsStackCopiesInPlace) {
  succeed(R"(build -fomit-frame-pointer -o job; perf record -e cpu-clock:u -F 999 --call-graph dwarf ./job 200
             sonde inject --convert-callchain -i perf.data -o perf.data)");

  EXPECT_GE(share("work;caller;main"), 90);
  EXPECT_EQ(stored().samples(), stored("perf.data.old").samples());
  EXPECT_LT(stored().metadata.header.data.size * 20, stored("perf.data.old").metadata.header.data.size);
}

TEST_F(InjectRun, AddsBuildIdsButNeverThatOfAReplacedFile) {
  succeed("build -o job; record -B --no-buildid-mmap ./job 50; sonde inject -b -o ids.data");
  const std::string id = must("readelf -n job | sed -n 's/.*Build ID: //p' | tr -d '\\n'");
  EXPECT_THAT(must("perf buildid-list -i ids.data"), HasSubstr(id + " " + path("job")));

  const Outcome outcome = attempt("build -DWORK=other -o new; mv new job; sonde inject --buildid-all -o ids.data");
  EXPECT_THAT(outcome.err, HasSubstr("no build id for 1 file"));
  EXPECT_THAT(must("perf buildid-list -i ids.data"), AllOf(HasSubstr("libc"), Not(HasSubstr("/job"))));
}

TEST_F(InjectRun, MakesGeneratedCodeReadableToPerfWithEitherClock) {
  succeed(R"(cc -O2 -I"$PROGRAMS" "$PROGRAMS/dumping_runtime.c" -o runtime)");
  for (const char* clock : {"-k mono", ""}) {
    succeed(fmt::format("rm -f jit*; record {} ./runtime $PWD; sonde inject -j -o jitted.data; rm jit-*.dump", clock));
    EXPECT_GE(share("generated_loop", "perf script -i jitted.data"), 85) << clock;
    EXPECT_THAT(must("addr2line -e jitted-*-0.so 0x103"), HasSubstr("loop.js:7"));
  }
}

TEST(InjectRefusal, SaysWhyAndLeavesNoFile) {
  const Sandbox sandbox;
  RecordingBuilder().sample(1, 1, {0x1000}).write(sandbox.path("plain.data"));
  RecordingBuilder().add(perfdata::RecordType::auxtrace_info, Bytes(8)).write(sandbox.path("trace.data"));

  EXPECT_THAT(sandbox.run("sonde inject --convert-callchain -i plain.data -o out").err,
              HasSubstr("--call-graph dwarf"));
  EXPECT_THAT(sandbox.run("sonde inject -i trace.data -o out").err, HasSubstr("hardware trace"));
  EXPECT_EQ(sandbox.must("ls"), "plain.data\ntrace.data\n");
}

}  // namespace
}  // namespace sonde::testing
