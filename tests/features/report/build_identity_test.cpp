// Which file a mapping stood for, where its path and build id cannot tell.
#include "support/recording_fixture.h"

namespace sonde::features {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class BuildIdentity : public testing::RecordingFixture {
 protected:
  // `twin NAME FILE` builds a program whose hot function is NAME, always with one build id. `split FILE` strips it.
  std::string with_twins(std::string_view script) const {
    return succeed(fmt::format(R"(
      twin() {{ build -g -Wl,--build-id=0x00112233445566778899aabbccddeeff00112233 -DWORK=$1 -o $2; }}
      split() {{ objcopy --only-keep-debug $1 $1.debug; strip $1; objcopy --add-gnu-debuglink=$1.debug $1; }}
      {})",
                               script));
  }
  std::string rows(std::string_view input = "perf.data") const {
    return must(fmt::format(
        "sonde report -i {} --stdio -q -s comm,sym --percent-limit 10 | awk 'NF {{ print $2, $4 }}' | sort", input));
  }
};

TEST_F(BuildIdentity, TwoProgramsWithOneIdKeepTheirNamesWhereverTheyAre) {
  with_twins("twin bake baker; twin brew brewer; record sh -c './baker 100; ./brewer 100'; sonde archive -o a.tar");
  const std::string both = "baker bake\nbrewer brew\n";
  EXPECT_EQ(rows(), both);
  must("mv baker swapped; mv brewer baker; mv swapped brewer");
  EXPECT_EQ(rows(), both);
  must("rm -r baker brewer .debug");
  EXPECT_EQ(rows("a.tar"), both);
  must("sonde archive --unpack a.tar");
  EXPECT_EQ(rows(), both);
}

TEST_F(BuildIdentity, AProgramIsNeverNamedFromItsTwinInTheCache) {
  with_twins(R"(twin bake job; record -o first.data ./job 100; twin brew job
    record -N -o uncached.data ./job 100; rm job)");
  EXPECT_EQ(rows("first.data"), "job bake\n");
  EXPECT_THAT(rows("uncached.data"), Not(HasSubstr("bake")));
}

TEST_F(BuildIdentity, TwinsGetTheirOwnDebugFiles) {
  with_twins(R"(twin bake baker; twin brew brewer; split baker; split brewer; sonde buildid-cache -a baker.debug
    record sh -c './baker 100; ./brewer 100'; sonde archive -o a.tar)");
  EXPECT_EQ(rows(), "baker bake\nbrewer brew\n");
  must("rm brewer.debug");
  EXPECT_THAT(rows(), AllOf(HasSubstr("baker bake"), Not(HasSubstr("brewer bake"))));
  must("rm -r baker* brewer .debug");
  EXPECT_EQ(rows("a.tar"), "baker bake\nbrewer brew\n");
}

TEST_F(BuildIdentity, AProgramWithoutAnIdKeepsItsNamesWhenItIsRebuiltOrDeleted) {
  succeed(R"(build -Wl,--build-id=none -DWORK=old -o job; build -Wl,--build-id=none -DWORK=new -o next
    record -N -o uncached.data ./job 100; record ./job 100; perf record -N -e cpu-clock:u -o perfs.data ./job 100)");
  EXPECT_EQ(rows("uncached.data") + rows("perfs.data"), "job old\njob old\n");
  EXPECT_GT(share("old"), 80);

  must("sleep 0.02; cp next job");
  EXPECT_EQ(rows(), "job old\n");
  for (const char* input : {"uncached.data", "perfs.data"}) {
    const testing::Outcome report = run(fmt::format("sonde --buildid-dir empty report --stdio -i {}", input));
    EXPECT_THAT(report.out, Not(HasSubstr("new"))) << input;
    EXPECT_THAT(report.err, HasSubstr("not the build that ran")) << input;
  }
  must("rm job");
  EXPECT_EQ(rows(), "job old\n");
}

TEST_F(BuildIdentity, BuildsThatTakeEachOthersPlaceDuringARecordingStayApart) {
  for (const char* id : {"none", "0x0011223344556677"}) {
    succeed(fmt::format(R"(for name in old new; do build -Wl,--build-id={} -DWORK=$name -o $name; done; cp old job
      record -g sh -c './job 100; until [ -e .debug/$PWD/job/*/elf ]; do sleep 0.05; done; cp new job; ./job 100'
      sonde archive -o a.tar; rm -r job)",
                        id));
    for (const char* input : {"perf.data", "a.tar"}) {
      EXPECT_EQ(rows(fmt::format("{} --no-children -g none", input)), "job new\njob old\n") << id << input;
    }
    must("rm -r .debug");
  }
}

class ContainerFiles : public BuildIdentity {
 protected:
  void SetUp() override {
    BuildIdentity::SetUp();
    if (IsSkipped()) return;
    if (!may_make_containers()) GTEST_SKIP() << "namespaces cannot be made here";
    // The container's folder `app` has the program, its debug file and its source. Ours has another source.
    write("app/job.c",
          "#include \"burn.h\"\n#include <unistd.h>\n#include <stdio.h>\n"
          "REAL static void inside(void) { BURN(200); /* the container's text */ }\n"
          "int main(int n, char** v) { inside(); fclose(fopen(\"done\", \"w\")); if (n > 1) sleep(60); }\n");
    with_twins(R"(cc -O2 -g -I"$PROGRAMS" $PWD/app/job.c -o app/job; (cd app; split job)
      tar -cf image.tar app; rm app/job app/job.debug; sed -i "s/the container's/the host's/" app/job.c)");
    write("enter", "exec unshare -Urm sh -c \"mount -t tmpfs none app && tar -xf image.tar && exec app/job $1\"");
  }
};

TEST_F(ContainerFiles, ItsDebugFileOutlivesItAndOurSourceIsNotTakenForItsOwn) {
  succeed("record sh enter");
  EXPECT_EQ(rows(), "job inside\n");
  const testing::Outcome listing = run("sonde annotate --stdio inside");
  EXPECT_THAT(listing.out, Not(HasSubstr("the host's text")));
  EXPECT_THAT(listing.err, HasSubstr("ran in a container"));
  EXPECT_THAT(must("sonde annotate --stdio --prefix / inside"), HasSubstr("the host's text"));
}

TEST_F(ContainerFiles, AreReadInPlaceWhileItRuns) {
  EXPECT_THAT(succeed(R"sh(mkfifo go; sh -c 'read word <go; . ./enter' sh stay & pid=$!; trap 'kill $pid' EXIT
    record -N -p $pid -- sh -c 'echo >go; until [ -e done ]; do sleep 0.02; done'
    sonde annotate --stdio inside)sh"),
              HasSubstr("the container's text"));
}

class ArchivedSecrets : public testing::RecordingFixture {};

TEST_F(ArchivedSecrets, StacksBecomeChainsAndArgumentsStayBehind) {
  for (const char* recorder : {"sonde", "perf"}) {
    succeed(fmt::format(R"(build -o job
      setarch -R env -i HOME=$PWD TOKEN=hunter2 $(type -P {}) record -e cpu-clock:u -F 499 --call-graph dwarf,32768 ./job 100 0 --password=sesame
      grep -q hunter2 perf.data; sonde archive -o safe.tar; sonde archive --as-recorded -o whole.tar
      tar -xOf whole.tar perf.data | cmp - perf.data)",
                        recorder));
    EXPECT_EQ(must("grep -c -e hunter2 -e sesame safe.tar || true"), "0\n") << recorder;
    EXPECT_THAT(must("sonde evlist -v -i safe.tar"), Not(HasSubstr("REGS_USER")));
    EXPECT_GT(share("work;caller;main", "sonde script -i safe.tar"), 80) << recorder;
  }
}

TEST_F(ArchivedSecrets, CommandLinesThatWereAskedForTravel) {
  succeed("build -o job; record --cmdline --call-graph dwarf ./job 100 0 --size=large; sonde archive -o a.tar");
  EXPECT_THAT(must("sonde report --stdio -s cmdline -i a.tar"), HasSubstr("--size=large"));
}

}  // namespace
}  // namespace sonde::features
